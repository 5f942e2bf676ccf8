//! The probes of a daemon that waits for the Lease: alive, and not ready.

use std::net::SocketAddr;

use anyhow::Result;
use axum::Router;
use axum::http::{StatusCode, Uri};

use crate::http::{Listeners, Server};

pub fn start(address: Option<SocketAddr>) -> Result<Server> {
    let mut listeners = Listeners::default();
    address.map(|address| listeners.bind_tcp(address)).transpose()?;
    let answer = async |uri: Uri| {
        let code = if uri.path() == "/healthz" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (code, "waiting for the Lease\n")
    };
    Server::with_routes(listeners, Router::new().fallback(answer), Router::new())
}
