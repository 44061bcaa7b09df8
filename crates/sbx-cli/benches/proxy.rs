//! A large download through the proxy, as a ratio to the same download made directly.
//!
//! `cargo bench -p sbx-cli --bench proxy` needs curl.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use nix::sys::resource::{UsageWho, getrusage};

const MEBIBYTES: usize = 4096;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (scratch, server) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?);
    let host = server.local_addr()?.to_string();
    std::thread::spawn(move || -> io::Result<()> {
        let chunk = vec![0; 1 << 20];
        for client in server.incoming() {
            let mut client = client?;
            let _request = client.read(&mut [0; 4096])?;
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", MEBIBYTES << 20)?;
            (0..MEBIBYTES).try_for_each(|_| client.write_all(&chunk))?;
        }
        Ok(())
    });
    let curl = format!("curl -fsS -o /dev/null -w %{{speed_download}} http://{host}/");
    let confined = format!("\"$0\" run --no-gate --allow-host {host} -- {curl}");
    let ways = [
        format!("{curl} --noproxy 127.0.0.1"),
        confined.clone(),
        format!("{confined} --proxytunnel"),
    ];
    let mut speeds = [const { Vec::new() }; 3];
    for _ in 0..5 {
        for (way, speeds) in ways.iter().zip(&mut speeds) {
            let mut shell = Command::new("sh");
            shell.args(["-c", way, env!("CARGO_BIN_EXE_sbx")]).current_dir(scratch.path());
            let output = shell.env("XDG_STATE_HOME", scratch.path().join("state")).output()?;
            speeds.push(String::from_utf8(output.stdout)?.parse::<u64>()?);
        }
    }
    let [direct, plain, tunnel] = speeds.map(|mut speeds| {
        speeds.sort_unstable();
        speeds[2] as f64
    });
    println!(
        "direct {:.1} GB/s; HTTP {:.2}, CONNECT {:.2}",
        direct / 1e9,
        plain / direct,
        tunnel / direct
    );
    println!(
        "largest process, curl included: {} KiB",
        getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss()
    );
    Ok(())
}
