//! Reads and deletes servers. Our tags are a server's metadata, and two of them also Nova tags, which can be searched.

use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{Instance, InstanceState, RefusalKind, Tags};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::OpenStack;
use super::services::{DELETE, Identified, READ};
use crate::clouds::api::{Fault, Progress, tagged_instance, unless_gone};

const GONE: [&str; 1] = ["itemNotFound"];
const POWERED_ON: u8 = 1;

#[derive(Deserialize)]
pub struct Wrapped<T> {
    pub server: T,
}

#[derive(Deserialize)]
pub struct Server {
    id: Name,
    /// This and the metadata are missing from a stub.
    name: Option<Name>,
    status: String,
    created: Timestamp,
    #[serde(default)]
    metadata: Tags,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: Option<String>,
    #[serde(rename = "OS-EXT-STS:power_state")]
    power: Option<u8>,
    fault: Option<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
}

impl Identified for Server {
    fn id(&self) -> &str {
        &self.id
    }
}

pub fn nova_tag(key: &str, value: &str) -> String {
    format!("{key}={value}")
}

impl Server {
    fn state(&self) -> InstanceState {
        match self.status.as_str() {
            _ if matches!(self.task.as_deref(), Some("deleting" | "soft-deleting")) => InstanceState::Deleting,
            "BUILD" => InstanceState::Pending,
            "DELETED" => InstanceState::Deleting,
            // A failed migration leaves a working server so.
            "ERROR" if self.power == Some(POWERED_ON) => InstanceState::Running,
            "ERROR" | "SHUTOFF" | "SUSPENDED" | "SHELVED" | "SHELVED_OFFLOADED" | "SOFT_DELETED" => {
                InstanceState::Stopped
            }
            _ => InstanceState::Running,
        }
    }

    /// Of its creation.
    pub fn progress(&self) -> Progress {
        match (self.status.as_str(), &self.fault) {
            ("BUILD", _) => Progress::Going,
            ("ERROR", fault) if self.state() != InstanceState::Running => {
                let message = fault.as_ref().map_or("", |fault| fault.message.lines().next().unwrap_or_default());
                let is_quota = message.to_lowercase().contains("quota");
                let refusal = is_quota.then_some(RefusalKind::Quota);
                Progress::Failed(Fault::coded(refusal, "ERROR", message))
            }
            _ => Progress::Ready,
        }
    }
}

impl From<Server> for Instance {
    fn from(server: Server) -> Self {
        let state = server.state();
        tagged_instance(server.id, server.name.unwrap_or_default(), state, server.created, server.metadata)
    }
}

impl OpenStack {
    /// Only a listing with no `filter` shows that a cell cannot be reached.
    pub(super) async fn servers(&self, owner: &str, filter: &[(&str, &str)]) -> Result<Vec<Instance>, Fault> {
        let servers: Vec<Server> = self.services.all("servers/detail", filter).await?;
        if let Some(Server { id, .. }) = servers.iter().find(|server| server.name.is_none()) {
            return Err(Fault::unknown(format_args!("the listing is partial: Nova cannot reach the cell of {id}")));
        }
        Ok(servers.into_iter().map(Instance::from).filter(|server| server.owner == owner).collect())
    }

    pub(super) async fn server(&self, id: &str) -> Result<Option<Server>, Fault> {
        let request = self.services.nova(Method::GET, &format!("servers/{id}")).await?;
        Ok(unless_gone(self.services.api.json(READ, request).await, &GONE)?.map(|Wrapped { server }| server))
    }

    /// A site may keep deleted servers on their hosts for a while, and then a second delete has to force them out.
    /// Forcing at once will not do: Nova fails at that for a server that never had a host.
    pub(super) async fn delete(&self, id: &str) -> Result<(), Fault> {
        let Some(server) = self.server(id).await? else { return Ok(()) };
        let request = if server.status == "SOFT_DELETED" {
            let action = self.services.nova(Method::POST, &format!("servers/{id}/action")).await?;
            action.json(&json!({ "forceDelete": null }))
        } else {
            self.services.nova(Method::DELETE, &format!("servers/{id}")).await?
        };
        unless_gone(self.services.api.send(DELETE, request).await, &GONE).map(drop)
    }
}
