//! Requests to Nova and Cinder, and the two questions for Glance and Neutron.

use std::collections::BTreeMap;
use std::rc::Rc;

use nodetide_pool::{RefusalKind, Scope};
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::keystone::{Keystone, LOGIN, versioned};
use super::settings::{OpenStackSettings, is_uuid};
use crate::clouds::api::{Api, Call, Fault, Launch, Page, Reply, all_pages, below, refusal_by_status};

// OpenStack documents no rates. These spare a site's controller, which is often a single machine.
pub const CREATE: Call = Call::new("create", 100, 20.0);
pub const DELETE: Call = Call::new("delete", 100, 20.0);
pub const READ: Call = Call::new("read", 200, 50.0);
pub const CALLS: [Call; 4] = [CREATE, DELETE, READ, LOGIN];

/// Stein's: the first that takes a volume's type.
const VERSION: &str = "compute 2.67";
/// Also Stein's. It lists stubs for an unreachable cell's servers, which 2.67 leaves out. It would not do for reading
/// one server: it calls one gone as soon as its delete is queued.
const LISTING_VERSION: &str = "compute 2.69";

#[derive(Deserialize)]
pub struct Image {
    pub id: String,
    pub status: String,
    /// In GiB, and in MiB.
    pub min_disk: Option<u32>,
    pub min_ram: Option<u32>,
    pub architecture: Option<String>,
}

pub struct Services {
    pub api: Api,
    keystone: Rc<Keystone>,
    overrides: BTreeMap<&'static str, Option<Url>>,
}

pub trait Identified: DeserializeOwned {
    fn id(&self) -> &str;
}

#[derive(Deserialize)]
pub struct Listing<T> {
    #[serde(rename = "servers", alias = "flavors", alias = "volumes")]
    pub items: Vec<T>,
    #[serde(default, rename = "servers_links", alias = "flavors_links", alias = "volumes_links")]
    pub links: Vec<Link>,
}

impl<T> Listing<T> {
    /// Goes by the last id and not by the link, which behind a proxy often names an inner host.
    pub fn into_page(self, id: impl Fn(&T) -> &str) -> Page<T> {
        let has_more = self.links.iter().any(|link| link.rel == "next");
        Page { next: self.items.last().filter(|_| has_more).map(|last| id(last).to_owned()), items: self.items }
    }
}

#[derive(Deserialize)]
pub struct Link {
    rel: String,
}

/// Nova names the error by its body's only key, and tells a lack of quota from a lack of rights only in words.
fn read_error(reply: &Reply) -> Fault {
    let body: BTreeMap<String, Value> = reply.json().unwrap_or_default();
    let found = body.iter().find_map(|(code, error)| Some((code, error["message"].as_str()?)));
    let Some((code, message)) = found else {
        return Fault { refusal: refusal_by_status(reply.status), ..Fault::default() };
    };
    let says = |words| message.to_lowercase().contains(words);
    let refusal = match reply.status {
        403 | 413 if says("quota") || says("exceed") => Some(RefusalKind::Quota),
        400 if says("availability zone") || says("no more") => Some(RefusalKind::Capacity),
        409 => Some(RefusalKind::Invalid),
        status => refusal_by_status(status),
    };
    let is_for_all_flavors = says("for cores") || says("for instances");
    let scope =
        (refusal == Some(RefusalKind::Quota)).then_some(if is_for_all_flavors { Scope::Family } else { Scope::Size });
    Fault::coded(refusal, code, message).scoped(scope)
}

impl Services {
    pub fn new(settings: &OpenStackSettings, launch: &Launch) -> Result<Self, Fault> {
        let keystone = Rc::new(Keystone::new(settings, launch)?);
        let api = Api::new(&keystone.url, &keystone.common, keystone.clone(), read_error)?;
        let overrides = [
            ("compute", &launch.common.endpoint),
            ("image", &settings.image_endpoint),
            ("network", &settings.network_endpoint),
            ("volume", &settings.volume_endpoint),
        ];
        Ok(Self { api, keystone, overrides: overrides.map(|(service, url)| (service, url.clone())).into() })
    }

    async fn url(&self, service: &str, version: &str, path: &str) -> Result<Url, Fault> {
        let endpoint = match &self.overrides[service] {
            Some(url) => url.clone(),
            None => self.keystone.endpoint(service).await?,
        };
        Ok(below(&versioned(&endpoint, version), path))
    }

    pub async fn nova(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        self.nova_at(VERSION, method, path).await
    }

    async fn nova_at(&self, version: &str, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        Ok(self.api.request(method, self.url("compute", "v2.1", path).await?).header("openstack-api-version", version))
    }

    /// `None` if the site has no Cinder.
    pub async fn cinder(&self, method: Method, path: &str) -> Result<Option<RequestBuilder>, Fault> {
        let endpoint = match &self.overrides["volume"] {
            Some(url) => Some(url.clone()),
            None => self.keystone.find_endpoint(&["volumev3", "block-storage"]).await?,
        };
        Ok(endpoint.map(|url| self.api.request(method, below(&versioned(&url, "v3"), path))))
    }

    pub async fn all<T: Identified>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>, Fault> {
        all_pages(async |marker| {
            let request = self.nova_at(LISTING_VERSION, Method::GET, path).await?;
            let request = request.query(query).query(&[("marker", marker)]);
            Ok(self.api.json::<Listing<T>>(READ, request).await?.into_page(T::id))
        })
        .await
    }

    /// Glance's listing leaves out community images, hidden ones, and shared ones that were never accepted. So an id is
    /// read directly, and a name is sought ever more widely.
    pub async fn image(&self, wanted: &str) -> Result<Image, Fault> {
        let get =
            async |path: &str| Ok::<_, Fault>(self.api.request(Method::GET, self.url("image", "v2", path).await?));
        if is_uuid(wanted) {
            let found = self.api.json(READ, get(&format!("images/{wanted}")).await?).await;
            return found.map_err(|fault| {
                if fault.status == 404 { Fault::invalid(format_args!("there is no image {wanted}")) } else { fault }
            });
        }
        let mut found = Vec::new();
        for wider in [&[][..], &[("visibility", "all")], &[("visibility", "all"), ("os_hidden", "true")]] {
            match self.api.json::<Images>(READ, get("images").await?.query(&[("name", wanted)]).query(wider)).await {
                // An older Glance does not know these filters.
                Err(fault) if fault.status == 400 && !wider.is_empty() => break,
                listing => found = listing?.images,
            }
            if !found.is_empty() {
                break;
            }
        }
        only_one(found, "image", wanted)
    }

    pub async fn network_id(&self, wanted: &str) -> Result<String, Fault> {
        let request = self.api.request(Method::GET, self.url("network", "v2.0", "networks").await?);
        let listing: Value =
            self.api.json(READ, request.query(&[(if is_uuid(wanted) { "id" } else { "name" }, wanted)])).await?;
        let ids = listing["networks"].as_array().into_iter().flatten().filter_map(|found| found["id"].as_str());
        only_one(ids.map(str::to_owned).collect(), "network", wanted)
    }
}

#[derive(Deserialize)]
struct Images {
    images: Vec<Image>,
}

fn only_one<T>(mut found: Vec<T>, kind: &str, wanted: &str) -> Result<T, Fault> {
    match (found.pop(), found.is_empty()) {
        (Some(only), true) => Ok(only),
        (None, _) => Err(Fault::invalid(format_args!("there is no {kind} {wanted}"))),
        (Some(_), false) => Err(Fault::invalid(format_args!("more than one {kind} is named {wanted}, so give its id"))),
    }
}
