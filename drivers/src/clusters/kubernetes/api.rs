//! Requests to the API server.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::io::{Take, copy_buf};
use futures_util::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, Stream, TryStreamExt, stream};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::WatchEvent;
use kube::{Client, Config};
use nodetide_planner::Name;
use nodetide_pool::DriverError;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::KubernetesSettings;
use super::objects::{ById, Context, Kind, Wire};
use super::wire::{Page, Refusal};
use crate::limits::{ITEMS, OUTPUT_MIB, PAGES};
use crate::wording::{fit_to_show, root_cause};

/// The name under which the API server records our writes.
pub const MANAGER: &str = "nodetide";
/// A page is held whole while it is parsed.
const PAGE_ITEMS: u32 = 250;
const LONGEST_READ: u64 = (OUTPUT_MIB << 20) + 1;
pub const NOT_FOUND: u16 = 404;
pub const CONFLICT: u16 = 409;
pub const EXPIRED: u16 = 410;
pub const TOO_MANY_REQUESTS: u16 = 429;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Kubernetes: {message}")]
pub struct Failure {
    /// The server's status code, if it answered.
    pub code: Option<u16>,
    message: String,
}

impl Failure {
    pub fn new(code: Option<u16>, doing: &str, why: impl std::fmt::Display) -> Self {
        Self { code, message: fit_to_show(&format!("{doing}: {why}"), &[]) }
    }

    /// Only the first line: further ones may quote a kubeconfig, or what a credential plug-in printed.
    fn of(doing: &str, error: &(dyn Error + 'static)) -> Self {
        Self::new(None, doing, root_cause(error).to_string().lines().next().unwrap_or_default())
    }

    pub fn too_many(path: &str) -> Self {
        Self::new(None, path, format_args!("more than {PAGES} pages or {ITEMS} objects"))
    }
}

impl From<Failure> for DriverError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.to_string())
    }
}

/// Turns the given status codes into `None`.
pub fn unless<T>(codes: &[u16], outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match outcome {
        Err(Failure { code: Some(code), .. }) if codes.contains(&code) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub struct Api {
    settings: KubernetesSettings,
    client: OnceCell<Client>,
}

impl Api {
    pub fn new(settings: KubernetesSettings) -> Self {
        Self { settings, client: OnceCell::new() }
    }

    async fn client(&self) -> Result<&Client, Failure> {
        self.client.get_or_try_init(|| connect(&self.settings)).await
    }

    pub async fn lease_namespace(&self) -> Result<&str, Failure> {
        Ok(self.settings.lease_namespace.as_deref().unwrap_or(self.client().await?.default_namespace()))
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

    /// A whole and current listing, with its version. `filter` extends the kind's own.
    pub async fn list<K: Kind>(&self, filter: &str, context: &Context) -> Result<(ById<K>, Name), Failure> {
        let (mut items, mut next) = (ById::new(), String::new());
        for _ in 0..PAGES {
            let path = format!("{}?limit={PAGE_ITEMS}&continue={next}&{}{filter}", K::PATH, K::FILTER);
            let page: Page<Wire<K>> = self.get(&path).await?;
            items.extend(
                page.items.into_iter().filter_map(|item| Some((item.metadata.id(), K::digest(item, context)?))),
            );
            if items.len() > ITEMS {
                break;
            } else if page.metadata.r#continue.is_empty() {
                return Ok((items, page.metadata.resource_version));
            }
            next = page.metadata.r#continue;
        }
        Err(Failure::too_many(K::PATH))
    }

    /// The changes after `version`. The server ends the stream after `life`.
    pub async fn watch<K: Kind>(
        &self,
        version: &str,
        life: Duration,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Wire<K>>, Failure>> + use<K>, Failure> {
        let (doing, seconds) = (format!("watching {}", K::PATH), life.as_secs());
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}");
        let request = request(Method::GET, &format!("{}?{query}&{}", K::PATH, K::FILTER), None)?;
        let reply = self.in_time(&doing, self.send(&doing, request)).await?;
        Ok(stream::unfold((reply, doing), async |(mut reply, doing)| {
            let mut line = Vec::new();
            reply.set_limit(LONGEST_READ);
            // A stream that breaks off has ended: the next watch begins after the last whole event.
            reply.read_until(b'\n', &mut line).await.ok().filter(|_| line.ends_with(b"\n") || reply.limit() == 0)?;
            Some((parse(&doing, &line), (reply, doing)))
        }))
    }

    /// The body of a reply that is a success. A proxy's refusal has no code: its 404 does not say that a thing is gone.
    async fn send(
        &self,
        doing: &str,
        request: Request<Vec<u8>>,
    ) -> Result<Take<impl AsyncBufRead + Unpin + use<>>, Failure> {
        let reply = self.client().await?.send(request.map(Into::into)).await;
        let (head, body) = reply.map_err(|error| Failure::of(doing, &error))?.into_parts();
        let body = body.into_data_stream().map_err(io::Error::other).into_async_read().take(LONGEST_READ);
        if head.status.is_success() {
            return Ok(body);
        }
        Err(match serde_json::from_slice(&read_all(doing, body).await?) {
            Ok(Refusal { code, message }) => Failure::new(Some(code), doing, message),
            Err(_) => Failure::new(None, doing, format_args!("HTTP {}", head.status)),
        })
    }

    async fn in_time<T>(&self, doing: &str, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let timeout = self.settings.timeout;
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

/// A kubeconfig that is named but unusable is an error: falling back could reach another cluster.
async fn connect(settings: &KubernetesSettings) -> Result<Client, Failure> {
    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let is_named = settings.kubeconfig.is_some() || settings.context.is_some() || is_set("KUBECONFIG");
    let mut config = if is_set("KUBERNETES_SERVICE_HOST") && !is_named {
        Config::incluster().map_err(|error| Failure::of("reading the pod's credentials", &error))?
    } else {
        let options = KubeConfigOptions { context: settings.context.clone(), ..KubeConfigOptions::default() };
        let read = async {
            let file = settings.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            Config::from_custom_kubeconfig(file, &options).await
        };
        let file =
            settings.kubeconfig.as_ref().map_or("KUBECONFIG or ~/.kube/config".into(), |path| path.to_string_lossy());
        read.await.map_err(|error| Failure::of(&format!("reading {file}"), &error))?
    };
    // The daemon retries, and to an eviction 429 means "no".
    config.default_retry = false;
    // As with kubectl, HTTPS_PROXY is not for loopback.
    let host = config.cluster_url.host().and_then(|host| host.parse::<IpAddr>().ok());
    config.proxy_url.take_if(|_| host.is_some_and(|host| host.is_loopback()));
    Client::try_from(config).map_err(|error| Failure::of("connecting", &error))
}
