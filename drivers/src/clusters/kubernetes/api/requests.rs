//! Requests to the API server.

use std::io;
use std::time::Duration;

use futures_util::io::{Take, copy_buf};
use futures_util::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, Stream, TryStreamExt, stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::WatchEvent;
use nodetide_planner::Name;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credentials::Credentials;
use super::failure::Failure;
use crate::clusters::kubernetes::settings::KubernetesSettings;
use crate::clusters::kubernetes::sources::Source;
use crate::clusters::kubernetes::wire::{Page, Refusal};
use crate::limits::{ITEMS, OUTPUT_MIB, PAGES};

/// The name under which the API server records our writes.
pub const MANAGER: &str = "nodetide";
/// A page is held whole while it is parsed.
const PAGE_ITEMS: u32 = 250;
const LONGEST_READ: u64 = (OUTPUT_MIB << 20) + 1;

pub struct Api {
    credentials: Credentials,
    timeout: Duration,
    lease_namespace: Option<Name>,
}

impl Api {
    pub fn new(settings: KubernetesSettings) -> Self {
        let (timeout, lease_namespace) = (settings.timeout, settings.lease_namespace.clone());
        Self { credentials: Credentials::new(settings), timeout, lease_namespace }
    }

    pub async fn lease_namespace(&self) -> Result<Name, Failure> {
        match &self.lease_namespace {
            Some(namespace) => Ok(namespace.clone()),
            None => Ok(self.credentials.connection().await?.default_namespace().into()),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.call(Method::GET, path, None).await
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T, Failure> {
        let doing = format!("{method} {}", path.split('?').next().unwrap_or(path));
        let exchange = async { read_all(&doing, self.send(&doing, request(method, path, body)?).await?).await };
        parse(&doing, &self.in_time(&doing, exchange).await?)
    }

    /// Passes every object of a current listing to `take`, and returns its version. `filter` extends the source's own.
    pub async fn list<T: DeserializeOwned>(
        &self,
        source: &Source,
        filter: &str,
        mut take: impl FnMut(T),
    ) -> Result<Name, Failure> {
        let (mut count, mut next) = (0, String::new());
        for _ in 0..PAGES {
            let path = format!("{}?limit={PAGE_ITEMS}&continue={next}&{}{filter}", source.path(), source.filter);
            let page: Page<T> = self.get(&path).await?;
            count += page.items.len();
            page.items.into_iter().for_each(&mut take);
            if count > ITEMS {
                break;
            } else if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            next = page.metadata.r#continue;
        }
        Err(Failure::too_many(&source.path()))
    }

    /// The changes after `version`. The server ends the stream after `life`.
    pub async fn watch<T: DeserializeOwned>(
        &self,
        source: &Source,
        version: &str,
        life: Duration,
    ) -> Result<impl Stream<Item = Result<WatchEvent<T>, Failure>> + use<T>, Failure> {
        let (doing, seconds) = (format!("watching {}", source.path()), life.as_secs());
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}");
        let request = request(Method::GET, &format!("{}?{query}&{}", source.path(), source.filter), None)?;
        let reply = self.in_time(&doing, self.send(&doing, request)).await?;
        Ok(stream::unfold((reply, doing), async |(mut reply, doing)| {
            let mut line = Vec::new();
            reply.set_limit(LONGEST_READ);
            // A stream that breaks off has ended: the next watch begins after the last whole event.
            reply.read_until(b'\n', &mut line).await.ok().filter(|_| line.ends_with(b"\n") || reply.limit() == 0)?;
            Some((parse(&doing, &line), (reply, doing)))
        }))
    }

    /// The body of a reply that is a success.
    async fn send(
        &self,
        doing: &str,
        request: Request<Vec<u8>>,
    ) -> Result<Take<impl AsyncBufRead + Unpin + use<>>, Failure> {
        let mut reply = self.attempt(doing, request.clone()).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            reply = self.attempt(doing, request).await?;
        }
        let (head, body) = reply.into_parts();
        let body = body.into_data_stream().map_err(io::Error::other).into_async_read().take(LONGEST_READ);
        if head.status.is_success() {
            return Ok(body);
        }
        Err(match serde_json::from_slice(&read_all(doing, body).await?) {
            Ok(Refusal { code, message }) => Failure::new(Some(code), doing, message),
            Err(_) => Failure::of_http(head.status, doing),
        })
    }

    async fn attempt(&self, doing: &str, request: Request<Vec<u8>>) -> Result<Response<Body>, Failure> {
        let connection = self.credentials.connection();
        let (client, is_read) = (connection.clone().await?, request.method() == Method::GET);
        let sending = async move { client.send(request.map(Into::into)).await };
        // The client renews its token inside a request, and forgets it if the request is dropped. So a read outlives a
        // caller that gives up. A write must not: it could land after the Lease has been lost.
        let reply = if is_read {
            let task = tokio::spawn(tokio::time::timeout(2 * self.timeout, sending)).await;
            task.map_err(|error| Failure::of(doing, &error))?.map_err(|error| Failure::of(doing, &error))?
        } else {
            sending.await
        };
        let reply = reply.map_err(|error| Failure::of(doing, &error))?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            self.credentials.discard(&connection);
        }
        Ok(reply)
    }

    async fn in_time<T>(&self, doing: &str, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let timeout = self.timeout;
        let late =
            |_| Failure::new(None, doing, format_args!("no answer within {}", humantime::format_duration(timeout)));
        tokio::time::timeout(timeout, call).await.map_err(late)?
    }
}

async fn read_all(doing: &str, body: impl AsyncBufRead) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    copy_buf(body, &mut bytes).await.map_err(|error| Failure::of(doing, &error))?;
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(doing: &str, bytes: &[u8]) -> Result<T, Failure> {
    if bytes.len() as u64 == LONGEST_READ {
        return Err(Failure::new(None, doing, format_args!("the reply is larger than {OUTPUT_MIB} MiB")));
    }
    serde_json::from_slice(bytes).map_err(|error| Failure::new(None, doing, format_args!("unreadable reply: {error}")))
}

fn request(method: Method, path: &str, body: Option<Value>) -> Result<Request<Vec<u8>>, Failure> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
    let request = request.header(header::USER_AGENT, concat!("nodetide/", env!("CARGO_PKG_VERSION")));
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    request.body(body).map_err(|error| Failure::new(None, path, error))
}
