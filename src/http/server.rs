//! Listening and serving, on threads of their own so that a busy daemon never delays an answer.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::limits::{self, Crowd, HEADER_TIMEOUT, LARGEST_HEAD_BYTES, MOST_TCP_CONNECTIONS, READER_TIMEOUT_MS};
use super::socket::{SocketFile, is_from_owner};
use super::{Board, routes};

const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const LAST_RESPONSES: Duration = Duration::from_secs(2);

/// Bound before the daemon starts, so that a taken address changes nothing.
#[derive(Default)]
pub struct Listeners {
    tcp: Option<TcpListener>,
    socket: Option<(SocketFile, UnixListener)>,
}

impl Listeners {
    /// Gives the address with its port filled in.
    pub fn bind_tcp(&mut self, address: SocketAddr) -> Result<SocketAddr> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("http.listen: cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        Ok(self.tcp.insert(listener).local_addr()?)
    }

    /// The caller holds the folder's lock.
    pub fn bind_socket(&mut self, state_dir: &Path) -> Result<()> {
        let (file, listener) =
            SocketFile::bind(state_dir).with_context(|| format!("cannot make a socket in {}", state_dir.display()))?;
        listener.set_nonblocking(true)?;
        self.socket = Some((file, listener));
        Ok(())
    }
}

/// The socket has a thread to itself, because its replies may hold the whole queue.
pub struct Server {
    tcp: Lane,
    socket: Lane,
    _socket_file: Option<SocketFile>,
}

impl Server {
    /// `socket_only` holds the routes that TCP must not reach.
    pub fn start(listeners: Listeners, board: Arc<Board>, socket_only: Router) -> Result<Self> {
        let address = listeners.tcp.as_ref().map(TcpListener::local_addr).transpose()?;
        let tcp = address.map(|address| routes::guarded(board.clone(), address.ip()));
        Self::with_routes(listeners, tcp.unwrap_or_default(), routes::for_owner(board).merge(socket_only))
    }

    pub fn with_routes(listeners: Listeners, over_tcp: Router, over_socket: Router) -> Result<Self> {
        let (socket_file, socket) = listeners.socket.unzip();
        let tcp = Lane::start(
            "http",
            || listeners.tcp.map(tokio::net::TcpListener::from_std).transpose(),
            async move |listener, open| serve_tcp(listener, over_tcp, open).await,
        )?;
        let socket = Lane::start(
            "http-socket",
            || socket.map(tokio::net::UnixListener::from_std).transpose(),
            async move |listener, open| serve_socket(listener, over_socket, open).await,
        )?;
        Ok(Self { tcp, socket, _socket_file: socket_file })
    }

    /// Runs `task` on the probes' thread, where a stuck daemon cannot hold it up.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tcp.runtime.spawn(task);
    }

    /// Frees the address, and lets responses under way finish, for a moment.
    pub async fn stop(self) {
        tokio::join!(self.tcp.stop(), self.socket.stop());
    }
}

/// A thread that serves one listener.
struct Lane {
    runtime: runtime::Handle,
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Lane {
    fn start<Listener: Send + 'static>(
        name: &str,
        register: impl FnOnce() -> io::Result<Listener>,
        serve: impl AsyncFnOnce(Listener, &GracefulShutdown) -> Option<()> + Send + 'static,
    ) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let _entered = handle.enter();
        let listener = register()?;
        let ((stop, stop_asked), (has_stopped, stopped)) = (oneshot::channel(), oneshot::channel());
        let life = async move || {
            let open = GracefulShutdown::new();
            tokio::select! {
                Some(()) = serve(listener, &open) => {}
                _ = stop_asked => {}
            }
            tokio::time::timeout(LAST_RESPONSES, open.shutdown()).await.ok();
            has_stopped.send(()).ok();
        };
        std::thread::Builder::new().name(name.to_owned()).spawn(move || runtime.block_on(life()))?;
        Ok(Self { runtime: handle.clone(), stop, stopped })
    }

    async fn stop(self) {
        self.stop.send(()).ok();
        self.stopped.await.ok();
    }
}

/// Returns only if there is no listener.
async fn serve_tcp(listener: Option<tokio::net::TcpListener>, router: Router, open: &GracefulShutdown) -> Option<()> {
    let listener = listener?;
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let (stream, _) = accept(|| listener.accept()).await;
        stream.set_nodelay(true).ok();
        rustix::net::sockopt::set_tcp_user_timeout(&stream, READER_TIMEOUT_MS).ok();
        connections.retain(|connection| !connection.is_finished());
        // If the newcomer waited instead, idle clients could keep the probes out.
        if connections.len() >= MOST_TCP_CONNECTIONS {
            let oldest = connections.pop_front()?;
            oldest.abort();
            oldest.await.ok();
        }
        connections.push_back(tokio::spawn(converse(stream, router.clone(), open)));
    }
}

/// Returns only if there is no listener.
async fn serve_socket(
    listener: Option<tokio::net::UnixListener>,
    router: Router,
    open: &GracefulShutdown,
) -> Option<()> {
    let (listener, most) = (listener?, limits::most_socket_connections());
    loop {
        let (stream, _) = accept(|| listener.accept()).await;
        if is_from_owner(&stream) {
            let limit = middleware::from_fn_with_state(Crowd { open: open.count(), most }, limits::limit_crowd);
            tokio::spawn(converse(stream, Router::new().fallback_service(router.clone()).layer(limit), open));
        }
    }
}

async fn accept<T, Attempt: Future<Output = io::Result<T>>>(attempt: impl Fn() -> Attempt) -> T {
    loop {
        match attempt().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
    }
}

fn converse<Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    stream: Stream,
    router: Router,
    open: &GracefulShutdown,
) -> impl Future<Output = ()> + use<Stream> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_header_size(LARGEST_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let watched = open.watch(connection);
    async { watched.await.unwrap_or_else(|error| tracing::trace!(%error, "a connection ended badly")) }
}
