//! Requests to the API server.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use http::{Method, Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::WatchEvent;
use kube::{Client, Config};
use nodetide_actors::DriverError;
use nodetide_planner::Name;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::KubernetesSettings;
use super::objects::{ById, Context, Kind, Wire};
use super::wire::Page;

/// The name under which the API server records our writes.
pub const MANAGER: &str = "nodetide";
/// A page is held whole while it is parsed.
const PAGE_ITEMS: u32 = 250;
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
        Self { code, message: format!("{doing}: {why}") }
    }

    fn of(doing: &str, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::new(Some(status.code), doing, &status.message),
            _ => Self::new(None, doing, root_cause(error)),
        }
    }
}

impl From<Failure> for DriverError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.to_string())
    }
}

/// Only its first line: further ones may quote a kubeconfig, or what a credential plug-in printed.
fn root_cause(error: &dyn Error) -> String {
    match error.source() {
        Some(cause) => root_cause(cause),
        None => error.to_string().lines().next().unwrap_or_default().to_owned(),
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
        let reply = self.client().await?.request_text(request(method, path, body)?);
        let text = self.in_time(&doing, reply).await?;
        serde_json::from_str(&text)
            .map_err(|error| Failure::new(None, &doing, format_args!("unreadable reply: {error}")))
    }

    /// A whole and current listing, with its version. `filter` extends the kind's own.
    pub async fn list<K: Kind>(&self, filter: &str, context: &Context) -> Result<(ById<K>, Name), Failure> {
        let (mut items, mut next) = (ById::new(), String::new());
        loop {
            let path = format!("{}?limit={PAGE_ITEMS}&continue={next}&{}{filter}", K::PATH, K::FILTER);
            let page: Page<Wire<K>> = self.get(&path).await?;
            items.extend(
                page.items.into_iter().filter_map(|item| Some((item.metadata.id(), K::digest(item, context)?))),
            );
            if page.metadata.r#continue.is_empty() {
                return Ok((items, page.metadata.resource_version));
            }
            next = page.metadata.r#continue;
        }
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
        let events = self.in_time(&doing, self.client().await?.request_events(request)).await?;
        Ok(events.map(move |event| event.map_err(|error| Failure::of(&doing, &error))))
    }

    async fn in_time<T>(&self, doing: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
        let timeout = self.settings.timeout;
        let late =
            |_| Failure::new(None, doing, format_args!("no answer within {}", humantime::format_duration(timeout)));
        tokio::time::timeout(timeout, call).await.map_err(late)?.map_err(|error| Failure::of(doing, &error))
    }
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
        Config::incluster().map_err(|error| Failure::new(None, "reading the pod's credentials", root_cause(&error)))?
    } else {
        let options = KubeConfigOptions { context: settings.context.clone(), ..KubeConfigOptions::default() };
        let read = async {
            let file = settings.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            Config::from_custom_kubeconfig(file, &options).await
        };
        let file =
            settings.kubeconfig.as_ref().map_or("KUBECONFIG or ~/.kube/config".into(), |path| path.to_string_lossy());
        read.await.map_err(|error| Failure::new(None, &format!("reading {file}"), root_cause(&error)))?
    };
    // The daemon retries, and to an eviction 429 means "no".
    config.default_retry = false;
    // As with kubectl, HTTPS_PROXY is not for loopback.
    let host = config.cluster_url.host().and_then(|host| host.parse::<IpAddr>().ok());
    config.proxy_url.take_if(|_| host.is_some_and(|host| host.is_loopback()));
    Client::try_from(config).map_err(|error| Failure::of("connecting", &error))
}
