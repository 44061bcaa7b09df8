//! The stdio transport: one client, which started the server.

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;

use super::MAX_REQUEST_BYTES;
use super::server::Server;
use crate::Failure;

/// Serves until stdin ends.
pub async fn serve(server: &Server) -> Result<(), Failure> {
    let transport = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout())
        .with_max_line_length(MAX_REQUEST_BYTES);
    match server.connect()?.serve(transport).await {
        Ok(service) => Ok(service.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(ServerInitializeError::ExpectedInitializeRequest(_)) => {
            Err("the first message on stdin opens no MCP session; begin with `initialize`".into())
        }
        Err(cause) => Err(format!("cannot open an MCP session on stdio: {cause}").into()),
    }
}
