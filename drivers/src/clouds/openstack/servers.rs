//! What is read of a server. Our tags are its metadata, and two of them also Nova tags, which can be searched.

use std::time::Duration;

use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{Instance, InstanceState, RefusalKind, Scope, Tags};
use serde::Deserialize;

use super::services::Identified;
use crate::clouds::api::{Fault, Progress, tagged_instance};

/// Each try may leave a volume behind.
const PAUSE_AFTER_A_SLOW_VOLUME: Duration = Duration::from_hours(1);
const POWERED_ON: u8 = 1;

#[derive(Deserialize)]
pub struct Wrapped<T> {
    pub server: T,
}

#[derive(Deserialize)]
pub struct Server {
    pub id: Name,
    /// This and the metadata are missing from a stub.
    pub name: Option<Name>,
    pub status: String,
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

    fn failure(&self) -> Option<Fault> {
        if self.status != "ERROR" || self.power == Some(POWERED_ON) {
            return None;
        }
        let message = self.fault.as_ref().map_or("", |fault| fault.message.lines().next().unwrap_or_default());
        let fault = |kind| Fault::coded(kind, "ERROR", message);
        Some(if message.contains("did not finish being created") {
            let fault = fault(Some(RefusalKind::Invalid))
                .scoped(Scope::Size)
                .advising("Nova leaves that volume behind: delete it");
            Fault { retry_after: Some(PAUSE_AFTER_A_SLOW_VOLUME), ..fault }
        } else if message.to_lowercase().contains("quota") {
            fault(Some(RefusalKind::Quota)).scoped(Scope::Size)
        } else {
            fault(None)
        })
    }

    /// Of its creation.
    pub fn progress(&self) -> Progress {
        if self.status == "BUILD" { Progress::Going } else { self.failure().map_or(Progress::Ready, Progress::Failed) }
    }
}

impl From<Server> for Instance {
    fn from(server: Server) -> Self {
        let (state, failure) = (server.state(), server.failure().and_then(|fault| fault.to_failure()));
        Self {
            failure,
            ..tagged_instance(server.id, server.name.unwrap_or_default(), state, server.created, server.metadata)
        }
    }
}
