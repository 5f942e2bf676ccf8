//! Requests to the Resource Manager.

use std::rc::Rc;

use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::credentials::{Entra, LOGIN};
use super::errors;
use super::settings::AzureSettings;
use crate::clouds::api::{Api, Call, Fault, Launch, Page, all_pages, below, link_within, unless_gone, url_or};

// The Resource Manager allows 200 writes, then 10 a second. Its 250 reads, then 25 a second, are shared out between
// `read` and `list`. Compute's own limits hold deletes and lists lower, and each create is also a write to Network.
pub const WRITE: Call = Call::new("write", 200, 10.0);
pub const NETWORK_WRITE: Call = Call::new("network-write", 1000, 3.3);
pub const DELETE: Call = Call::new("delete", 200, 8.3);
pub const READ: Call = Call::new("read", 200, 20.0);
pub const LIST: Call = Call::new("list", 50, 5.0);
pub const PRICES: Call = Call::new("prices", 20, 2.0);
pub const CALLS: [Call; 7] = [WRITE, NETWORK_WRITE, DELETE, READ, LIST, LOGIN, PRICES];

pub const COMPUTE_VERSION: &str = "2026-04-01";
// The versions that Azure's own CLI uses. The newest ones reach some regions months late.
pub const NETWORK_VERSION: &str = "2023-11-01";
const DISK_VERSION: &str = "2025-01-02";

#[derive(Clone, Copy)]
pub struct Kind {
    pub provider: &'static str,
    pub version: &'static str,
}

pub const MACHINES: Kind = Kind { provider: "Microsoft.Compute/virtualMachines", version: COMPUTE_VERSION };
pub const DISKS: Kind = Kind { provider: "Microsoft.Compute/disks", version: DISK_VERSION };
pub const INTERFACES: Kind = Kind { provider: "Microsoft.Network/networkInterfaces", version: NETWORK_VERSION };
pub const ADDRESSES: Kind = Kind { provider: "Microsoft.Network/publicIPAddresses", version: NETWORK_VERSION };

/// Not `SubscriptionNotFound`, which is what the wrong tenant sees.
const GONE: [&str; 3] = ["ResourceNotFound", "NotFound", "ResourceGroupNotFound"];

pub struct Arm {
    pub api: Api,
    pub endpoint: Url,
    subscription: String,
    group: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

impl Arm {
    pub fn new(settings: &AzureSettings, launch: &Launch) -> Result<Self, Fault> {
        let endpoint = url_or(&launch.common.endpoint, "https://management.azure.com");
        let api = Api::new(&endpoint, &launch.common, Rc::new(Entra::new(settings, launch, &endpoint)?), errors::read)?;
        Ok(Self { api, endpoint, subscription: settings.subscription.clone(), group: settings.resource_group.clone() })
    }

    pub fn url(&self, id: &str, version: &str) -> Url {
        let mut url = below(&self.endpoint, id);
        url.query_pairs_mut().append_pair("api-version", version);
        url
    }

    pub fn in_subscription(&self, path: &str, version: &str) -> Url {
        self.url(&format!("subscriptions/{}/providers/{path}", self.subscription), version)
    }

    /// Without a name, all of that kind.
    pub fn in_group(&self, Kind { provider, version }: Kind, name: &str) -> Url {
        self.url(
            &format!("subscriptions/{}/resourceGroups/{}/providers/{provider}/{name}", self.subscription, self.group),
            version,
        )
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, Fault> {
        self.api.json(READ, self.api.request(Method::GET, url)).await
    }

    pub async fn find<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>, Fault> {
        unless_gone(self.get(url).await, &GONE)
    }

    pub async fn delete(&self, url: Url) -> Result<(), Fault> {
        unless_gone(self.api.send(DELETE, self.api.request(Method::DELETE, url)).await, &GONE).map(drop)
    }

    pub async fn all<T: DeserializeOwned>(&self, first: Url) -> Result<Vec<T>, Fault> {
        all_pages(async |link: Option<String>| {
            let url = link.map_or_else(|| Ok(first.clone()), |link| link_within(&self.endpoint, &link))?;
            let page: Listing<T> = self.api.json(LIST, self.api.request(Method::GET, url)).await?;
            Ok(Page { items: page.value, next: page.next_link })
        })
        .await
    }
}
