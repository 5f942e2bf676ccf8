//! Requests to the Compute API, and what is read of its replies.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{Instance, InstanceState};
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::credentials::Google;
use super::errors::{self, Errors};
use super::labels::{self, Labels};
use super::settings::{GceSettings, region, region_of};
use crate::clouds::api::{
    Api, Call, Fault, Launch, Page, Progress, all_pages, below, tagged_instance, unless_gone, url_or,
};

// Each group's default quota is 1,500 in any one minute: a burst and a minute's refill stay below that.
pub const WRITE: Call = Call::new("write", 1000, 8.0);
pub const READ: Call = Call::new("read", 1000, 8.0);
pub const LIST: Call = Call::new("list", 1000, 8.0);
pub const OPERATION: Call = Call::new("operation", 1000, 8.0);
pub const PRICES: Call = Call::new("prices", 100, 3.0);
pub const CALLS: [Call; 5] = [WRITE, READ, LIST, OPERATION, PRICES];

const VERSION: &str = "2026-11-01";
const GONE: [&str; 1] = ["notFound"];

pub struct Compute {
    pub api: Api,
    endpoint: Url,
    project: String,
    pub region: String,
}

/// What is listed across zones. Only `FIELDS` are fetched: an instance's user data alone may be 256 KiB.
pub trait Zonal: DeserializeOwned {
    const COLLECTION: &str;
    const FIELDS: &str;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    name: Name,
    zone: String,
    status: String,
    creation_timestamp: Timestamp,
    #[serde(default)]
    labels: Labels,
}

impl Zonal for Machine {
    const COLLECTION: &str = "instances";
    const FIELDS: &str = "name,zone,status,creationTimestamp,labels";
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    pub name: String,
    pub zone: String,
    pub creation_timestamp: Timestamp,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub users: Vec<String>,
}

impl Zonal for Disk {
    const COLLECTION: &str = "disks";
    const FIELDS: &str = "name,zone,creationTimestamp,labels,users";
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub name: String,
    status: String,
    error: Option<Errors>,
    #[serde(default)]
    http_error_status_code: u16,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aggregate<T> {
    /// Everything else is left out when empty, so this alone tells a listing from any other object.
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(default = "BTreeMap::new")]
    items: BTreeMap<String, Scope<T>>,
    #[serde(default)]
    unreachables: Vec<String>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Scope<T> {
    #[serde(default = "Vec::new", alias = "disks")]
    instances: Vec<T>,
    warning: Option<Warning>,
}

#[derive(Deserialize)]
struct Warning {
    code: String,
}

pub fn last_part(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or(link)
}

impl Compute {
    pub fn new(settings: &GceSettings, launch: &Launch) -> Result<Self, Fault> {
        let endpoint = url_or(&launch.common.endpoint, "https://compute.googleapis.com/compute/v1");
        let file = settings.credentials_file.as_ref().map(|file| launch.folder.join(file));
        let credentials = Rc::new(Google::new(file, settings.metadata_endpoint.clone()));
        let api = Api::new(&endpoint, &launch.common, credentials, errors::read)?;
        Ok(Self { api, endpoint, project: settings.project.clone(), region: region(launch).to_owned() })
    }

    /// `path` is within our project, unless it names one.
    pub fn url(&self, path: &str) -> Url {
        match path.starts_with("projects/") {
            true => below(&self.endpoint, path),
            false => below(&self.endpoint, &format!("projects/{}/{path}", self.project)),
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_at(method, self.url(path))
    }

    fn request_at(&self, method: Method, url: Url) -> RequestBuilder {
        self.api.request(method, url).header("x-goog-api-version", VERSION)
    }

    pub async fn find<T: Zonal>(&self, path: &str) -> Result<Option<T>, Fault> {
        let request = self.request(Method::GET, path).query(&[("fields", T::FIELDS)]);
        unless_gone(self.api.json(READ, request).await, &GONE)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        self.api.json(READ, self.request(Method::GET, path)).await
    }

    /// `path` starts with `zones/ZONE`. Gives the operation, or `None` if there is nothing to delete.
    pub async fn delete(&self, path: &str) -> Result<Option<Url>, Fault> {
        let deleted = self.api.json::<Operation>(WRITE, self.request(Method::DELETE, path)).await;
        let zone = path.split('/').nth(1).unwrap_or_default();
        Ok(unless_gone(deleted, &GONE)?.map(|operation| self.operation_url(zone, &operation)))
    }

    pub fn operation_url(&self, zone: &str, operation: &Operation) -> Url {
        self.url(&format!("zones/{zone}/operations/{}", operation.name))
    }

    pub async fn progress(&self, operation: &Url) -> Result<Progress, Fault> {
        let operation: Operation = self.api.json(OPERATION, self.request_at(Method::GET, operation.clone())).await?;
        Ok(match operation.error {
            _ if operation.status != "DONE" => Progress::Going,
            Some(errors) => Progress::Failed(errors.fault(operation.http_error_status_code)),
            None => Progress::Ready,
        })
    }

    /// One call for all zones, which also finds what is in a zone that the config no longer names.
    pub async fn in_region<T: Zonal>(&self, filter: &str) -> Result<Vec<T>, Fault> {
        let fields =
            format!("kind,nextPageToken,unreachables,items/*/warning/code,items/*/{}({})", T::COLLECTION, T::FIELDS);
        all_pages(async |token| {
            let request = self.request(Method::GET, &format!("aggregated/{}", T::COLLECTION));
            let request = request.query(&[("filter", filter), ("fields", &fields)]).query(&[("pageToken", token)]);
            self.our_part(self.api.json(LIST, request).await?)
        })
        .await
    }

    /// The API answers 200 even when it could not reach a zone.
    fn our_part<T>(
        &self,
        Aggregate { mut items, unreachables, next_page_token, .. }: Aggregate<T>,
    ) -> Result<Page<T>, Fault> {
        let is_ours = |scope: &String| last_part(scope) == self.region || region_of(last_part(scope)) == self.region;
        items.retain(|scope, _| is_ours(scope));
        let is_dark = |scope: &Scope<T>| scope.warning.as_ref().is_some_and(|warning| warning.code == "UNREACHABLE");
        let dark = items.iter().filter(|(_, scope)| is_dark(scope)).map(|(name, _)| name);
        if let Some(scope) = dark.chain(&unreachables).find(|scope| is_ours(scope)) {
            return Err(Fault::unknown(format_args!(
                "the listing is partial: Google cannot reach {}",
                last_part(scope)
            )));
        }
        Ok(Page { items: items.into_values().flat_map(|scope| scope.instances).collect(), next: next_page_token })
    }
}

impl From<Machine> for Instance {
    fn from(machine: Machine) -> Self {
        let state = match machine.status.as_str() {
            "PENDING" | "PROVISIONING" | "STAGING" => InstanceState::Pending,
            // TERMINATED means stopped: its disks still cost.
            "STOPPED" | "SUSPENDED" | "TERMINATED" => InstanceState::Stopped,
            "STOPPING" | "DEPROVISIONING" => InstanceState::Deleting,
            _ => InstanceState::Running,
        };
        let id = format!("{}/{}", last_part(&machine.zone), machine.name).into();
        tagged_instance(id, machine.name, state, machine.creation_timestamp, labels::decode(&machine.labels))
    }
}
