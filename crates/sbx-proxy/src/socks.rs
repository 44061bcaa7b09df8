//! SOCKS5: no authentication, and CONNECT alone.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::dial::{Failure, dial};
use crate::server::Shared;
use crate::{Host, Refusal, Target, tunnel};

/// The first byte of each message.
pub(crate) const VERSION: u8 = 5;
const CONNECT: u8 = 1;
const GRANTED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const UNREACHABLE: u8 = 4;
const UNSUPPORTED: u8 = 7;

pub(crate) async fn serve(shared: Arc<Shared>, mut client: TcpStream) -> io::Result<()> {
    client.read_u8().await?;
    let is_open = counted(&mut client).await?.contains(&0);
    client.write_all(&[VERSION, if is_open { 0 } else { 0xff }]).await?;

    let [_, command, _, kind] = array(&mut client).await?;
    let literal = |address: IpAddr| Ok(Host::Address(address.to_canonical()));
    let host = match kind {
        1 => literal(array::<4>(&mut client).await?.into()),
        3 => String::from_utf8_lossy(&counted(&mut client).await?).parse(),
        4 => literal(array::<16>(&mut client).await?.into()),
        _ => return reply(&mut client, UNSUPPORTED).await,
    };
    let port = client.read_u16().await?;
    if command != CONNECT || !is_open {
        return reply(&mut client, UNSUPPORTED).await;
    }
    let attempt = async {
        let target = Target { host: host.map_err(Refusal::junk)?, port };
        dial(&shared.config, &target, false).await.map(|connection| (target, connection.stream))
    };
    match attempt.await {
        Ok((target, server)) => {
            reply(&mut client, GRANTED).await?;
            tunnel::run(shared, target, (client, Vec::new()), server).await
        }
        Err(Failure::Refused(refusal)) => {
            shared.note(&refusal);
            reply(&mut client, NOT_ALLOWED).await
        }
        Err(Failure::Unreachable(_)) => reply(&mut client, UNREACHABLE).await,
    }
}

async fn reply(client: &mut TcpStream, code: u8) -> io::Result<()> {
    client.write_all(&[VERSION, code, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

async fn array<const N: usize>(client: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}

/// A length, and that many bytes.
async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}
