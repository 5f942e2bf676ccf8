//! What is read of machines, and of their disks, interfaces and addresses.

use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{Instance, InstanceState, Tags};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::errors::Problem;
use crate::clouds::api::{Fault, Progress, tagged_instance};

/// With keys in lower case: Azure ignores their case, and may not keep it.
#[derive(Default, Deserialize)]
#[serde(from = "Option<Tags>")]
pub struct AzureTags(Tags);

impl From<Option<Tags>> for AzureTags {
    fn from(tags: Option<Tags>) -> Self {
        Self(tags.into_iter().flatten().map(|(key, value)| (key.to_lowercase().into(), value)).collect())
    }
}

impl AzureTags {
    pub fn has(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_some_and(|found| found == value)
    }
}

#[derive(Deserialize)]
pub struct Machine {
    pub id: String,
    pub name: Name,
    pub location: String,
    #[serde(default)]
    pub tags: AzureTags,
    pub properties: Properties,
}

/// A machine in a listing of power states.
#[derive(Deserialize)]
pub struct Status {
    pub id: String,
    #[serde(default)]
    pub properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Properties {
    provisioning_state: String,
    time_created: Option<Timestamp>,
    pub instance_view: Option<View>,
}

#[derive(Deserialize)]
pub struct View {
    /// Such as `PowerState/stopped`, or `ProvisioningState/failed/AllocationFailed`.
    #[serde(default)]
    statuses: Vec<Problem>,
}

impl Machine {
    fn statuses(&self) -> impl Iterator<Item = &Problem> {
        self.properties.instance_view.iter().flat_map(|view| &view.statuses)
    }

    /// Its last operation has, which may be no more than an extension's on a machine that works.
    pub fn has_failed(&self) -> bool {
        self.properties.provisioning_state == "Failed"
    }

    /// Why it does not run, if that is because it failed.
    fn failure(&self) -> Option<Fault> {
        self.statuses().filter(|_| !self.is_in("running") && !self.is_in("starting")).find_map(|status| {
            let code = status.code.strip_prefix("ProvisioningState/failed/")?.to_owned();
            Some(Problem { code, message: status.message.clone(), details: Vec::new() }.fault())
        })
    }

    pub fn is_in(&self, power_state: &str) -> bool {
        self.statuses().any(|status| status.code.strip_prefix("PowerState/") == Some(power_state))
    }

    fn state(&self) -> InstanceState {
        match self.properties.provisioning_state.as_str() {
            "Creating" => InstanceState::Pending,
            "Deleting" => InstanceState::Deleting,
            _ if self.is_in("stopped") || self.is_in("deallocated") || self.failure().is_some() => {
                InstanceState::Stopped
            }
            _ => InstanceState::Running,
        }
    }

    /// Of its creation.
    pub fn progress(&self) -> Progress {
        match self.state() {
            InstanceState::Pending => Progress::Going,
            _ if self.has_failed() && !self.is_in("running") => {
                Progress::Failed(self.failure().unwrap_or_else(|| Fault::unknown("Failed")))
            }
            _ => Progress::Ready,
        }
    }
}

impl From<Machine> for Instance {
    fn from(machine: Machine) -> Self {
        let (state, created) = (machine.state(), machine.properties.time_created.unwrap_or_else(Timestamp::now));
        let failure = machine.failure().and_then(|fault| fault.to_failure());
        Self { failure, ..tagged_instance(machine.name.clone(), machine.name, state, created, machine.tags.0) }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub name: String,
    #[serde(default)]
    pub tags: AzureTags,
    /// A disk's machine.
    managed_by: Option<String>,
    properties: Holders,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Holders {
    /// An interface's.
    virtual_machine: Option<IgnoredAny>,
    /// An address's.
    ip_configuration: Option<IgnoredAny>,
}

impl Attachment {
    pub fn is_loose(&self) -> bool {
        self.managed_by.is_none()
            && self.properties.virtual_machine.is_none()
            && self.properties.ip_configuration.is_none()
    }
}
