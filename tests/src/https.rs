//! A server on loopback that speaks HTTP with or without TLS, and remembers what it was asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::Scratch;

/// The names that every such server has a certificate for.
const NAMES: [&str; 9] = [
    "localhost",
    "127.0.0.1",
    "*.example.test",
    "npm.example.com",
    "github.com",
    "*.github.com",
    "gitlab.com",
    "registry.npmjs.org",
    "api.anthropic.com",
];

/// The authority in PEM, and the settings of a server that it vouches for.
static IDENTITY: LazyLock<(String, Arc<ServerConfig>)> = LazyLock::new(|| {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (key, names) = (KeyPair::generate().unwrap(), NAMES.map(String::from));
    let own = CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = builder.unwrap().with_no_client_auth().with_single_cert(vec![own.into()], key);
    (pem::encode(&pem::Pem::new("CERTIFICATE", &**authority.der())), config.unwrap().into())
});

/// The cryptography that sbx itself uses.
#[allow(deprecated)]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The certificate of the authority behind every [`Server`].
pub fn authority() -> &'static str {
    &IDENTITY.0
}

/// One request, as it arrived.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Its method.
    pub method: String,
    /// Its path, with the query.
    pub path: String,
    /// Its headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: Vec<u8>,
}

impl Request {
    /// The values of the header `name`, with commas between them.
    pub fn header(&self, name: &str) -> String {
        let values = self.headers.iter().filter(|it| it.0 == name).map(|it| &*it.1);
        values.collect::<Vec<_>>().join(",")
    }

    /// Its `Authorization` without the scheme, and decoded if that is Basic.
    pub fn login(&self) -> String {
        match self.header("authorization").split_once(' ') {
            Some(("Basic", login)) => {
                String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap()
            }
            Some((_, token)) => token.into(),
            None => self.header("authorization"),
        }
    }

    fn read(client: &mut impl BufRead) -> io::Result<Self> {
        fn line(client: &mut impl BufRead) -> io::Result<String> {
            client.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
        }
        let first = line(client)?;
        let mut words = first.split(' ').map(String::from);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut request = Self { method, path, ..Self::default() };
        while let Some((name, value)) = line(client)?.split_once(':') {
            request.headers.push((name.to_lowercase(), value.trim().into()));
        }
        let length = request.header("content-length").parse().unwrap_or(0);
        client.take(length).read_to_end(&mut request.body)?;
        while request.header("transfer-encoding") == "chunked" {
            let length = u64::from_str_radix(&line(client)?, 16).map_err(io::Error::other)?;
            client.take(length).read_to_end(&mut request.body)?;
            if line(client).map(|_| length)? == 0 {
                break;
            }
        }
        Ok(request)
    }
}

/// Writes a whole response. `head` is its status, and then any headers, each after a CRLF.
pub fn reply(client: &mut dyn Write, head: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
    let body = body.as_ref();
    let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
    client.write_all(&[head.as_bytes(), body].concat())
}

type Handler = dyn Fn(&Request, &mut dyn Write) -> io::Result<()> + Send + Sync;

/// It serves until the test process ends. As a proxy, it takes every `CONNECT` to mean itself.
#[derive(Clone)]
pub struct Server {
    /// Its port.
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
    handler: Arc<Handler>,
}

impl Server {
    /// Starts one whose `handler` writes each response. If that fails, the connection is closed.
    pub fn start(
        handler: impl Fn(&Request, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { port, requests: Arc::default(), handler: Arc::new(handler) };
        let shared = server.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.serve(client));
            }
        });
        server
    }

    /// Has the user of `scratch` trust it, and puts `localhost` and its port in `$SERVER`.
    pub fn trusted_by(self, scratch: &mut Scratch) -> Self {
        let file = scratch.outside.join("authority.pem");
        scratch.write(&file, authority());
        scratch.set("SSL_CERT_FILE", file);
        scratch.set("SERVER", self.host());
        self
    }

    /// `localhost` and its port.
    pub fn host(&self) -> String {
        format!("localhost:{}", self.port)
    }

    /// The requests since this was last called.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// The only request since then.
    #[track_caller]
    pub fn only(&self) -> Request {
        let [request] = self.take().try_into().expect("exactly one request");
        request
    }

    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut first = [0];
        match client.peek(&mut first).map(|_| first)? {
            [b'C'] => {
                Request::read(&mut BufReader::new(&client))?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                self.serve(client)
            }
            [22] => {
                let connection = ServerConnection::new(IDENTITY.1.clone()).unwrap();
                self.answer(StreamOwned::new(connection, client))
            }
            _ => self.answer(client),
        }
    }

    fn answer(&self, client: impl Read + Write) -> io::Result<()> {
        let mut client = BufReader::new(client);
        loop {
            let request = Request::read(&mut client)?;
            self.requests.lock().unwrap().push(request.clone());
            (self.handler)(&request, client.get_mut())?;
            client.get_mut().flush()?;
            if request.header("connection") == "close" {
                return Ok(());
            }
        }
    }
}
