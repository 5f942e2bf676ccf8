//! How commands reach a running daemon.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use nodetide_pool::Steer;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{ClientBuilder, Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;

use super::limits::MOST_ROWS;
use super::socket::SocketName;
use super::{Days, EventPage, EventRow, Explanation, JobRow, JobState, NodeRow, Outcome, Page, Spend, Status};
use crate::journal::Grouping;

const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    http: reqwest::Client,
    place: Place,
}

enum Place {
    Socket {
        state_dir: PathBuf,
        _name: SocketName,
    },
    /// For everyone but the daemon's own user. Without a token it can only read.
    Tcp {
        url: Url,
        token: Option<String>,
    },
}

impl Client {
    pub fn new(state_dir: &Path) -> Result<Self> {
        let name = SocketName::within(state_dir).map_err(|error| unreachable(state_dir, &error))?;
        let http = builder(false).unix_socket(name.path.as_path()).build()?;
        Ok(Self { http, place: Place::Socket { state_dir: state_dir.to_owned(), _name: name } })
    }

    pub fn over_tcp(url: Url, token: Option<String>) -> Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "the daemon's URL must begin with http:// or https://");
        Ok(Self { http: builder(url.scheme() == "https").build()?, place: Place::Tcp { url, token } })
    }

    /// Whether the socket in this folder is another user's.
    pub fn is_shut_out(state_dir: &Path) -> bool {
        let connected = SocketName::within(state_dir).and_then(|name| UnixStream::connect(&name.path));
        connected.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    /// It has no timeout. Pass it to [`send`](Self::send).
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        match &self.place {
            Place::Socket { .. } => self.http.request(method, format!("http://localhost{path}")),
            Place::Tcp { url, token } => {
                let request = self.http.request(method, format!("{}{path}", url.as_str().trim_end_matches('/')));
                token.iter().fold(request, RequestBuilder::bearer_auth)
            }
        }
    }

    /// A reply that is not a success becomes an error with its text.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.explain(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.text().await?.trim() {
            "" => bail!("the daemon answered {status}"),
            text => bail!("{text}"),
        }
    }

    pub async fn health(&self) -> Result<()> {
        self.send(self.request(Method::GET, "/healthz").timeout(READ_TIMEOUT)).await.map(drop)
    }

    pub async fn status(&self) -> Result<Status> {
        self.receive(self.get("status")).await
    }

    pub async fn nodes(&self, limit: u32) -> Result<Page<NodeRow>> {
        self.rows(limit, || self.get("nodes")).await
    }

    /// With no `state`, the waiting jobs and then the running.
    pub async fn jobs(&self, state: Option<JobState>, limit: u32) -> Result<Page<JobRow>> {
        self.rows(limit, || self.get("jobs").query(&[("state", state)])).await
    }

    pub async fn explanation(&self, id: &str) -> Result<Explanation> {
        self.receive(self.get("explain").query(&[("id", id)])).await
    }

    pub async fn spend(&self, days: &Days, by: Option<Grouping>) -> Result<Spend> {
        self.receive(self.get("spend").query(days).query(&[("by", by)])).await
    }

    /// `name` is `spend` or `trace`.
    pub async fn csv(&self, name: &str, days: &Days, by: Option<Grouping>) -> Result<String> {
        let request = self.get(&format!("{name}.csv")).query(days).query(&[("by", by)]);
        self.send(request).await?.text().await.map_err(|error| self.explain(error))
    }

    /// The newest first.
    pub async fn events(&self, limit: u32) -> Result<EventPage> {
        self.receive(self.get("events").query(&[("limit", limit)])).await
    }

    /// Passes on each event after the one with the id `after`, until the daemon stops.
    pub async fn follow(&self, after: u64, mut take: impl FnMut(EventRow) -> Result<()>) -> Result<()> {
        let mut stream = self.send(self.get("events/stream").query(&[("after", after)])).await?;
        let mut unread = Vec::new();
        while let Some(chunk) = stream.chunk().await.map_err(|error| self.explain(error))? {
            unread.extend(chunk);
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let lines = unread[..whole].split(|byte| *byte == b'\n');
            lines
                .filter_map(|line| line.strip_prefix(b"data:"))
                .try_for_each(|data| take(serde_json::from_slice(data)?))?;
            unread.drain(..whole);
        }
        Ok(())
    }

    pub async fn steer(&self, steer: &Steer) -> Result<Outcome> {
        let on = |node: &str, order| format!("nodes/{}/{order}", utf8_percent_encode(node, NON_ALPHANUMERIC));
        let (path, force) = match steer {
            Steer::Hold(node) => (on(node, "hold"), None),
            Steer::Release(node) => (on(node, "release"), None),
            Steer::Drain { node, force } => (on(node, "drain"), Some(force)),
            Steer::Destroy { node, force } => (on(node, "destroy"), Some(force)),
            Steer::Retry { subject, keep_failed } => {
                let request = self.request(Method::POST, "/api/v1/retry").query(&[("subject", subject)]);
                return self.receive(request.query(&[("keep_failed", keep_failed)])).await;
            }
            Steer::Warm(nodes, time) => {
                let request = self.request(Method::POST, "/api/v1/warm");
                return self.receive(request.query(nodes).query(&[("for_s", time.as_secs())])).await;
            }
            Steer::Pause => ("pause".to_owned(), None),
            Steer::Resume => ("resume".to_owned(), None),
            Steer::Down { force } => ("down".to_owned(), Some(force)),
        };
        self.receive(self.request(Method::POST, &format!("/api/v1/{path}")).query(&[("force", force)])).await
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, &format!("/api/v1/{path}"))
    }

    /// The first `limit` rows of a list. Over TCP that can take several pages.
    async fn rows<T: DeserializeOwned>(&self, limit: u32, list: impl Fn() -> RequestBuilder) -> Result<Page<T>> {
        let most = if matches!(self.place, Place::Tcp { .. }) { MOST_ROWS } else { u32::MAX };
        let page = |offset: u32| self.receive(list().query(&[("offset", offset), ("limit", most.min(limit - offset))]));
        let mut rows: Page<T> = page(0).await?;
        while let Some(offset) = rows.next_offset.map(|offset| offset as u32).filter(|&offset| offset < limit) {
            let next: Page<T> = page(offset).await?;
            rows.items.extend(next.items);
            rows.next_offset = next.next_offset;
        }
        Ok(rows)
    }

    async fn receive<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request.timeout(READ_TIMEOUT)).await?.json().await.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        let is_connect = error.is_connect();
        let error = anyhow::Error::new(error.without_url());
        match (&self.place, error.root_cause().downcast_ref()) {
            (Place::Socket { state_dir, .. }, Some(cause)) if is_connect => unreachable(state_dir, cause),
            (Place::Socket { state_dir, .. }, _) => {
                anyhow!("the daemon in {} did not answer: {}", state_dir.display(), error.root_cause())
            }
            (Place::Tcp { url, .. }, _) => {
                anyhow!("the daemon at {} did not answer: {}", url.origin().ascii_serialization(), error.root_cause())
            }
        }
    }
}

fn builder(uses_tls: bool) -> ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy();
    // Reading the system's certificates would take longer than the rest of a command, and fail without any.
    if uses_tls { builder } else { builder.tls_certs_only([]) }
}

fn unreachable(state_dir: &Path, cause: &io::Error) -> anyhow::Error {
    let state_dir = state_dir.display();
    match cause.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            anyhow!("no daemon is running in {state_dir}: start one with `nodetide run`, or name its --config")
        }
        ErrorKind::PermissionDenied => anyhow!("only the owner of {state_dir} may talk to its daemon"),
        _ => anyhow!("cannot reach the daemon in {state_dir}: {cause}"),
    }
}
