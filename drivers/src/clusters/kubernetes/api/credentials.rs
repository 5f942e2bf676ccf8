//! A client with current credentials. It is built anew when they are refused or about to expire.

use std::cell::RefCell;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::failure::Failure;
use crate::clusters::kubernetes::settings::KubernetesSettings;

/// A request that begins later than this before its certificate ends may not arrive in time.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

/// One attempt to connect. It runs in a task of its own, so a caller that gives up does not waste a slow plug-in's work.
pub type Connection = Shared<BoxFuture<'static, Result<Client, Failure>>>;

pub struct Credentials {
    settings: KubernetesSettings,
    current: RefCell<Option<Connection>>,
}

impl Credentials {
    pub fn new(settings: KubernetesSettings) -> Self {
        Self { settings, current: RefCell::new(None) }
    }

    pub fn connection(&self) -> Connection {
        let is_spent = |outcome: &Result<Client, Failure>| match outcome {
            Ok(client) => client
                .valid_until()
                .is_some_and(|until| until.as_second() <= (Timestamp::now() + EXPIRY_MARGIN).as_second()),
            Err(_) => true,
        };
        let mut current = self.current.borrow_mut();
        current.take_if(|connection| connection.peek().is_some_and(is_spent));
        let start = || {
            let task = tokio::spawn(connect(self.settings.clone()));
            async { task.await.map_err(|error| Failure::of("connecting", &error))? }.boxed().shared()
        };
        current.get_or_insert_with(start).clone()
    }

    /// Many requests may report one refusal, and only the first of them renews.
    pub fn discard(&self, refused: &Connection) {
        self.current.borrow_mut().take_if(|current| current.ptr_eq(refused));
    }
}

/// A kubeconfig that is named but unusable is an error: falling back could reach another cluster.
async fn connect(settings: KubernetesSettings) -> Result<Client, Failure> {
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
    // This runs the credential plug-in.
    let client =
        tokio::task::spawn_blocking(|| Client::try_from(config).map_err(|error| Failure::of("connecting", &error)));
    client.await.map_err(|error| Failure::of("connecting", &error))?
}
