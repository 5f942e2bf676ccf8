//! The probes of a daemon that waits for the Lease: alive, and not ready.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{StatusCode, Uri, header};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub struct Standby(JoinSet<std::io::Result<()>>);

impl Standby {
    pub async fn start(address: Option<SocketAddr>) -> Result<Self> {
        let mut server = JoinSet::new();
        if let Some(address) = address {
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| format!("http.listen: cannot listen on {address}"))?;
            // A connection that stayed open would go on being answered from here.
            let answer = async |uri: Uri| {
                let code = if uri.path() == "/healthz" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
                (code, [(header::CONNECTION, "close")], "waiting for the Lease\n")
            };
            server.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        }
        Ok(Self(server))
    }

    /// Returns once the address is free.
    pub async fn stop(mut self) {
        self.0.shutdown().await;
    }
}
