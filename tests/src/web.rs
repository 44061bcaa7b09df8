//! A web server on loopback.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

/// Serves the files of `folder` until the test process ends, and returns the port. A folder is
/// its `index.html`.
pub fn serve_folder(folder: &Path) -> u16 {
    let (server, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.to_path_buf());
    rustix::net::listen(&server, 1024).unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in server.incoming().flatten() {
            let folder = folder.clone();
            std::thread::spawn(move || answer(&client, folder));
        }
    });
    port
}

fn answer(mut client: &TcpStream, mut path: PathBuf) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(client)
        .lines()
        .map_while(Result::ok)
        .take_while(|it| !it.is_empty())
        .collect();
    let asked = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or("/");
    path.extend(asked.split('/').filter(|name| *name != ".."));
    let (path, kind) =
        if path.is_dir() { (path.join("index.html"), "text/html") } else { (path, "text/plain") };
    let Ok(mut file) = File::open(path) else {
        return client.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n");
    };
    let length = file.metadata()?.len();
    let head = format!(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
    );
    client.write_all(head.as_bytes())?;
    io::copy(&mut file, &mut client).map(drop)
}
