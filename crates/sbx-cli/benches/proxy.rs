//! A large download through the proxy, as a ratio to the same download made directly.
//!
//! `cargo bench -p sbx-cli --bench proxy` needs curl.

mod common;

use std::io::{self, Read, Write};
use std::net::TcpListener;

use nix::sys::resource::{UsageWho, getrusage};

const MEBIBYTES: usize = 4096;

fn main() -> Result<(), common::Failure> {
    let (scratch, server) = (common::Bench::new()?, TcpListener::bind("127.0.0.1:0")?);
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
    let root = scratch.path("root");
    std::fs::create_dir(&root)?;
    let curl = format!("curl -fsS -o /dev/null -w %{{speed_download}} http://{host}/");
    let confined = format!("sbx run --no-gate --allow-host {host} -- {curl}");
    let ways = [
        format!("{curl} --noproxy 127.0.0.1"),
        confined.clone(),
        format!("{confined} --proxytunnel"),
    ];
    let mut speeds = [const { Vec::new() }; 3];
    for _ in 0..5 {
        for (way, speeds) in ways.iter().zip(&mut speeds) {
            let output =
                scratch.command(&root, way).stdout(std::process::Stdio::piped()).output()?;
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
