//! Races two sandboxed commands. Dropping the loser's future kills its whole process tree.
//!
//! `cargo run -p sbx-exec --features tokio --example with_tokio`

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), sbx::Error> {
    let winner = tokio::select! {
        report = sbx::Command::shell("sleep 60; echo slow").output_async() => report?,
        report = sbx::Command::shell("echo quick").output_async() => report?,
    };
    print!("{}", winner.stdout.text);
    Ok(())
}
