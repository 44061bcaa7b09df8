//! A tunnel to an allowed target. What the client says first must not name another.

use std::io::{self, Cursor};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;

use crate::client::Shared;
use crate::intercept::Interception;
use crate::message::Stream;
use crate::tls::{self, Hello};
use crate::{Refusal, Target, forward};

const MAX_GREETING: usize = 64 * 1024;
const BUFFER: usize = 128 * 1024;
/// How requests for a path begin.
const METHODS: [&str; 7] =
    ["GET /", "HEAD /", "POST /", "PUT /", "DELETE /", "OPTIONS /", "PATCH /"];

/// `early` is what the client has sent already.
pub(crate) async fn run(
    shared: Arc<Shared>,
    target: Target,
    (mut client, mut early): (TcpStream, Vec<u8>),
    mut server: TcpStream,
) -> io::Result<()> {
    // In SSH and in many databases the server speaks first. In TLS and HTTP it never does.
    let is_web = matches!(target.port, 80 | 443);
    let is_greeted = early.is_empty() && !is_web && {
        let (mut theirs, mut ours) = ([0], [0]);
        tokio::select! { _ = server.peek(&mut theirs) => true, _ = client.peek(&mut ours) => false }
    };
    loop {
        let is_like = |method: &str| early.iter().zip(method.bytes()).all(|(a, b)| *a == b);
        let verdict = match early.first() {
            _ if is_greeted => break,
            None => None,
            Some(&tls::HANDSHAKE) => match Interception::of(&shared, &target) {
                Some(it) => return it.in_tls(rewind(client, early), server).await,
                None => check_hello(&shared, &target, &early),
            },
            _ if early.starts_with(b"SSH-") => Some(Ok(())),
            _ if is_web || METHODS.iter().any(|it| is_like(it) && early.len() >= it.len()) => {
                // Every request on the connection has a `Host` of its own.
                forward::serve_tunnelled(shared, target, rewind(client, early), server).await;
                return Ok(());
            }
            _ => (!METHODS.into_iter().any(is_like)).then_some(Ok(())),
        };
        match verdict {
            Some(Ok(())) => break,
            Some(Err(refusal)) => {
                shared.note(&refusal);
                return client.write_all(&tls::DENIED).await;
            }
            None if client.read_buf(&mut early).await? == 0 => return Ok(()),
            None => {}
        }
    }
    server.write_all(&early).await?;
    join(client, server).await
}

/// `client`, as if `early` had not been read from it.
fn rewind(client: TcpStream, early: Vec<u8>) -> impl Stream {
    let (reader, writer) = client.into_split();
    tokio::io::join(Cursor::new(early).chain(reader), writer)
}

/// `None` if more must be read first.
fn check_hello(shared: &Shared, target: &Target, bytes: &[u8]) -> Option<Result<(), Refusal>> {
    Some(match tls::parse(bytes) {
        Hello::Incomplete if bytes.len() < MAX_GREETING => return None,
        Hello::Names(names) => names.iter().try_for_each(|name| {
            let claimed = String::from_utf8_lossy(name).parse().map_err(Refusal::junk)?;
            shared.config.allow.check_claim(target, claimed)
        }),
        _ => Err(Refusal::junk("its TLS greeting cannot be read".into())),
    })
}

/// Copies in both directions until both have ended.
pub(crate) async fn join(mut one: TcpStream, mut other: TcpStream) -> io::Result<()> {
    copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER / 4, BUFFER).await.map(drop)
}
