//! The proxy's thread, and the sockets that it accepts on.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::Resource;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use crate::{AllowList, Refusal, Resolver, Upstream, http, socks, tunnel};

const MAX_REFUSALS: usize = 256;

/// What the proxy allows, and how it gets there.
#[derive(Clone)]
pub struct Config {
    /// The hosts that may be reached.
    pub allow: AllowList,
    /// The caller's own proxies.
    pub upstream: Upstream,
    /// It is called only with allowed names.
    pub resolver: Resolver,
}

impl Config {
    /// With the system's resolver, and the proxies of this process's environment.
    pub fn new(allow: AllowList) -> Self {
        let resolve = |name: &str| Ok((name, 0).to_socket_addrs()?.map(|it| it.ip()).collect());
        Self { allow, upstream: Upstream::from_env(), resolver: Arc::new(resolve) }
    }
}

/// Makes a TCP socket, in another network, that can reach the given address. It may block briefly.
pub type SocketSource = Arc<dyn Fn(IpAddr) -> io::Result<OwnedFd> + Send + Sync>;

/// What becomes of the connections that a listener accepts.
#[derive(Clone)]
pub enum Door {
    /// They speak HTTP or SOCKS5 to the proxy.
    Proxy,
    /// They go to this port of this process's loopback.
    Outwards(u16),
    /// They go to this port of the loopback that the source's sockets see.
    Inwards(u16, SocketSource),
}

/// What the tasks of one client share.
pub(crate) struct Shared {
    pub config: Arc<Config>,
    refusals: Refusals,
    /// Free again when its last task, a tunnel too, has ended.
    _slot: SemaphorePermit<'static>,
}

type Refusals = Arc<Mutex<BTreeSet<Refusal>>>;

/// Clients of all proxies of this process together. Further ones wait to be served. Each takes two
/// descriptors, and some must be left for the rest of sbx.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let descriptors = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Semaphore::new((descriptors / 4).clamp(1, 1024) as usize)
});

impl Shared {
    pub fn note(&self, refusal: &Refusal) {
        let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        if refusals.len() < MAX_REFUSALS {
            refusals.insert(refusal.clone());
        }
    }
}

/// A running proxy. Dropping it closes every listener and connection.
pub struct Proxy {
    refusals: Refusals,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    /// Starts serving `doors`.
    ///
    /// # Errors
    ///
    /// Fails if no thread or event queue can be had.
    pub fn start(config: Config, doors: Vec<(std::net::TcpListener, Door)>) -> io::Result<Self> {
        let (config, refusals) = (Arc::new(config), Refusals::default());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(32)
            .build()?;

        for (listener, door) in doors {
            let _inside = runtime.enter();
            listener.set_nonblocking(true)?;
            runtime.spawn(accept(
                TcpListener::from_std(listener)?,
                door,
                config.clone(),
                refusals.clone(),
            ));
        }
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("sbx-proxy".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // A lookup that hangs must not hold up the end of the run.
            runtime.shutdown_background();
        })?;
        Ok(Self { refusals, running: Some((stop, thread)) })
    }

    /// What it has refused since this was last called, each once.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        std::mem::take(&mut *self.refusals.lock().unwrap_or_else(PoisonError::into_inner))
            .into_iter()
            .collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, door: Door, config: Arc<Config>, refusals: Refusals) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                let Ok(_slot) = SLOTS.acquire().await else { return };
                let shared = Shared { config: config.clone(), refusals: refusals.clone(), _slot };
                tokio::spawn(serve(client, door.clone(), shared.into()));
            }
            // Descriptors have run out, until some connection ends.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

async fn serve(client: TcpStream, door: Door, shared: Arc<Shared>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut first = [0];
    match door {
        Door::Proxy if client.peek(&mut first).await? == 1 && first == [socks::VERSION] => {
            socks::serve(shared, client).await?
        }
        Door::Proxy => http::serve(shared, client).await,
        Door::Outwards(port) => tunnel::join(client, loopback(port, None).await?).await?,
        Door::Inwards(port, source) => {
            tunnel::join(client, loopback(port, Some(source)).await?).await?
        }
    }
    Ok(())
}

/// Connects to `port` on whichever loopback address has it.
async fn loopback(port: u16, source: Option<SocketSource>) -> io::Result<TcpStream> {
    let attempt = async |address: IpAddr| {
        let Some(source) = source.clone() else { return TcpStream::connect((address, port)).await };
        let socket =
            std::net::TcpStream::from(tokio::task::spawn_blocking(move || source(address)).await??);
        socket.set_nonblocking(true)?;
        TcpSocket::from_std_stream(socket).connect((address, port).into()).await
    };
    let stream = match attempt(Ipv4Addr::LOCALHOST.into()).await {
        Err(_) => attempt(Ipv6Addr::LOCALHOST.into()).await?,
        Ok(stream) => stream,
    };
    stream.set_nodelay(true).map(|()| stream)
}
