//! What we read of EC2's replies.

use std::sync::Arc;

use jiff::Timestamp;
use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, Instance, InstanceState, OWNER_TAG, SIZE_TAG, Tags};
use serde::Deserialize;

use super::errors::late_failure;
use super::indexes::{INDEXES_TAG, index_at};
use crate::clouds::api::Fault;

#[derive(Deserialize)]
pub struct Set<T> {
    #[serde(default = "Vec::new")]
    pub item: Vec<T>,
}

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

#[derive(Deserialize)]
pub struct Tag {
    key: Name,
    #[serde(default)]
    value: Name,
}

impl Set<Tag> {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.item.iter().find(|tag| tag.key == key).map(|tag| &tag.value)
    }
}

/// The reply to a change.
#[derive(Deserialize)]
pub struct Done {
    #[serde(rename = "requestId")]
    _request_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    pub instances_set: Set<Described>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    pub instance_id: Name,
    pub ami_launch_index: usize,
    instance_state: State,
    instance_type: Name,
    launch_time: Timestamp,
    state_reason: Option<StateReason>,
    #[serde(default)]
    tag_set: Set<Tag>,
}

#[derive(Deserialize)]
struct State {
    name: Name,
}

#[derive(Deserialize)]
struct StateReason {
    #[serde(default)]
    code: String,
    #[serde(default)]
    message: String,
}

impl Described {
    /// `None` once it is terminated. A state that we do not know may cost money, and may run jobs.
    pub fn state(&self) -> Option<InstanceState> {
        match self.instance_state.name.as_str() {
            "pending" => Some(InstanceState::Pending),
            "stopping" | "stopped" => Some(InstanceState::Stopped),
            "shutting-down" => Some(InstanceState::Deleting),
            "terminated" => None,
            _ => Some(InstanceState::Running),
        }
    }

    pub fn name(&self) -> Option<Name> {
        let [owner, batch, indexes] = [OWNER_TAG, BATCH_TAG, INDEXES_TAG].map(|key| self.tag_set.get(key));
        let index = index_at(indexes.map_or("0", Name::as_str), self.ami_launch_index)?;
        Some(format!("{}-{}-{index}", owner?, batch?).into())
    }

    /// If it is terminated, and nobody asked for that.
    pub fn cause_of_death(&self) -> Option<Fault> {
        let reason = self.state_reason.as_ref().filter(|_| self.state().is_none())?;
        let was_asked = reason.code.is_empty() || reason.code.ends_with("InitiatedShutdown");
        (!was_asked).then(|| late_failure(&reason.code, &reason.message))
    }

    pub fn into_living(self) -> Option<Instance> {
        let (state, name) = (self.state()?, self.name().unwrap_or_else(|| self.instance_id.clone()));
        let tags: Tags = self.tag_set.item.into_iter().map(|tag| (tag.key, tag.value)).collect();
        Some(Instance {
            id: self.instance_id,
            name,
            size: tags.get(SIZE_TAG).cloned().unwrap_or(self.instance_type),
            owner: tags.get(OWNER_TAG).cloned().unwrap_or_default(),
            state,
            created: crate::time(self.launch_time),
            tags: Some(Arc::new(tags)),
            failure: None,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub image_state: String,
    #[serde(default)]
    pub architecture: String,
    pub root_device_name: Option<String>,
    #[serde(default)]
    pub block_device_mapping: Set<Device>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub device_name: String,
    pub ebs: Option<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub volume_size: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceType {
    pub instance_type: String,
    pub v_cpu_info: Cpus,
    pub memory_info: Memory,
    pub processor_info: Processor,
    #[serde(default)]
    pub burstable_performance_supported: bool,
    pub instance_storage_info: Option<Storage>,
    pub gpu_info: Option<Gpus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cpus {
    pub default_v_cpus: u32,
}

#[derive(Deserialize)]
pub struct Memory {
    #[serde(rename = "sizeInMiB")]
    pub mib: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Processor {
    pub supported_architectures: Set<String>,
}

#[derive(Deserialize)]
pub struct Storage {
    #[serde(rename = "totalSizeInGB", default)]
    pub gb: u64,
}

#[derive(Deserialize)]
pub struct Gpus {
    #[serde(default)]
    pub gpus: Set<Gpu>,
}

#[derive(Deserialize)]
pub struct Gpu {
    pub name: String,
    #[serde(default)]
    pub count: u32,
}
