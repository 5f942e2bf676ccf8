//! What is read of a server. Our tags are its metadata, and two of them also Nova tags, which can be searched.

use std::time::Duration;

use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{Instance, InstanceState, RefusalKind, Scope, Tags};
use serde::Deserialize;

use super::services::Identified;
use super::settings::is_uuid;
use crate::clouds::api::{Fault, Progress, tagged_instance};

/// Nova's words after a volume's id, when it has given up waiting for it.
const SLOW_VOLUME: &str = " did not finish being created";
/// Each try may leave a volume behind until the next sweep.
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
    pub metadata: Tags,
    #[serde(default, rename = "os-extended-volumes:volumes_attached")]
    volumes: Vec<AttachedVolume>,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: Option<String>,
    #[serde(rename = "OS-EXT-STS:power_state")]
    power: Option<u8>,
    fault: Option<Failure>,
}

#[derive(Deserialize)]
struct AttachedVolume {
    id: String,
    delete_on_termination: bool,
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
        Some(if message.contains(SLOW_VOLUME) {
            let fault = fault(Some(RefusalKind::Invalid))
                .scoped(Scope::Size)
                .advising("use a smaller image or a faster `disk_type`");
            Fault { retry_after: Some(PAUSE_AFTER_A_SLOW_VOLUME), ..fault }
        } else if message.to_lowercase().contains("quota") {
            fault(Some(RefusalKind::Quota)).scoped(Scope::Size)
        } else {
            fault(None)
        })
    }

    /// The volumes that were made for it, with one that Nova gave up on and so never attached.
    pub fn own_volumes(&self) -> impl Iterator<Item = &str> {
        let attached = self.volumes.iter().filter(|volume| volume.delete_on_termination);
        let slow = self.fault.as_ref().and_then(|fault| fault.message.split_once(SLOW_VOLUME)?.0.rsplit(' ').next());
        attached.map(|volume| volume.id.as_str()).chain(slow.filter(|id| is_uuid(id)))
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
