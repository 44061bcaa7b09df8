//! Runs a script in a sandbox rooted at the current project, and prints what happened.
//!
//! `cargo run -p sbx-exec --example confine -- 'touch /etc/x'`

use std::time::Duration;

fn main() -> Result<(), sbx::Error> {
    let script = std::env::args_os().nth(1).unwrap_or_else(|| "ls -A ~".into());
    let report = sbx::Command::shell(script).timeout(Duration::from_secs(10)).output()?;
    println!("{:?}, exit code {:?}, {} ms", report.status, report.exit_code, report.duration_ms);
    println!("stdout: {:?}\nstderr: {:?}", report.stdout.text, report.stderr.text);
    println!("masked: {:?}", report.sandbox.masked);
    Ok(())
}
