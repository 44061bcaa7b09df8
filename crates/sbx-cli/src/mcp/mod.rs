//! `sbx mcp`: the library's tools, served over the Model Context Protocol.
//!
//! The protocol runs on one thread, and each call on a thread of its own. No other subcommand
//! starts a runtime.

mod catalogue;
mod http;
mod job;
mod question;
mod server;
mod stdio;
mod token;
mod waiting;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use self::http::Endpoint;
use self::server::Server;
use self::token::Token;
use crate::args::ToolArgs;
use crate::exit::Failure;
use crate::say;

/// How long killed runs get to be swept up after. The server is gone within 5 s of a signal.
const WIND_UP_TIME: Duration = Duration::from_secs(4);

#[derive(Args)]
pub struct McpArgs {
    /// Serve streamable HTTP at http://ADDR/mcp, not stdio; port 0 picks a free one
    #[arg(long, value_name = "ADDR", value_parser = http::parse_address)]
    http: Option<SocketAddr>,
    /// Require the bearer token in FILE; an address other than loopback needs one
    #[arg(long, value_name = "FILE", requires = "http")]
    token_file: Option<PathBuf>,
    /// Also answer requests whose Host header is NAME
    #[arg(long, value_name = "NAME", requires = "http", value_parser = http::parse_host)]
    http_host: Vec<String>,
    #[command(flatten)]
    tools: ToolArgs,
}

/// Serves until the client leaves or a signal comes, and returns the exit status.
pub fn serve(args: McpArgs) -> Result<u8, Failure> {
    let (options, session) = (args.tools.policy.options(), &args.tools.session);
    let mut tools = args.tools.tools()?.keep()?;
    // With no id and no ceiling, a ledger would only be litter.
    if session.session() != Ok(None) {
        tools = tools.session(session.session_or_new());
    }
    let token = args.token_file.map(|path| Token::load(&path, &options)).transpose()?;
    let endpoint = args.http.map(|it| Endpoint::new(it, args.http_host, token)).transpose()?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(run(Server::new(tools.clone()), endpoint));
    // A read of stdin cannot be interrupted, so it must not be waited for.
    runtime.shutdown_background();
    let status = tools.end().map_or(0, |ended| crate::kept::tell(&ended));
    outcome.map(|()| status)
}

async fn run(server: Server, endpoint: Option<Endpoint>) -> Result<(), Failure> {
    // Before the first request, so that no run is left to a signal's default action.
    let signalled = signalled()?;
    let serving = async {
        match endpoint {
            Some(endpoint) => endpoint.serve(&server).await,
            None => stdio::serve(&server).await,
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = signalled => Ok(()),
    };
    if tokio::time::timeout(WIND_UP_TIME, server.stop()).await.is_err() {
        say::line("a call has not ended; its run dies with the server");
    }
    outcome
}

/// Takes over SIGINT and SIGTERM, and resolves at the first of them.
fn signalled() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
