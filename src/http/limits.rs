//! What a client may ask for. docs/http.md lists these limits.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Also how long a connection may idle between requests.
pub const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may leave a reply unread over TCP.
pub const READER_TIMEOUT_MS: u32 = 10_000;
pub const LARGEST_HEAD_BYTES: usize = 32 << 10;
/// For routes that read no body. It lets pass the `{}` that some clients send.
pub const UNREAD_BODY: ByteSize = ByteSize::kib(1);
/// Strangers must not use up the file descriptors that the drivers need.
pub const MOST_TCP_CONNECTIONS: usize = 256;
/// Over TCP, where each of many clients may leave its reply unread.
pub const MOST_ROWS: u32 = 1000;
const WANTED_FILES: u64 = 16_384;

/// Refuses a larger body before any of it is read.
pub async fn limit_body(State(most): State<ByteSize>, request: Request, next: Next) -> Response {
    if request.body().size_hint().upper().is_some_and(|bytes| bytes <= most.as_u64()) {
        return next.run(request).await;
    }
    let refusal = format!("this request's body must have a Content-Length of at most {most}");
    (StatusCode::PAYLOAD_TOO_LARGE, refusal).into_response()
}

/// Half of the files that the process may open, after raising that limit: each `job submit --wait` keeps a
/// connection, and the usual limit is only 1,024.
pub fn most_socket_connections() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (allowed, wanted) = (current.unwrap_or(u64::MAX), maximum.unwrap_or(u64::MAX).min(WANTED_FILES));
    let has_wanted =
        allowed >= wanted || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    if has_wanted { wanted as usize / 2 } else { allowed as usize / 2 }
}

/// How many other connections the socket had when this one came.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub open: usize,
    pub most: usize,
}

/// New jobs are refused first, so that those already taken can still be fed, watched and cancelled.
pub async fn limit_crowd(State(Crowd { open, most }): State<Crowd>, request: Request, next: Next) -> Response {
    let is_new_job = request.method() == Method::POST && request.uri().path() == "/jobs";
    if open < if is_new_job { most / 2 } else { most } {
        return next.run(request).await;
    }
    let refusal = format!("the daemon is serving {open} other commands: try again when some have ended");
    (StatusCode::SERVICE_UNAVAILABLE, refusal).into_response()
}
