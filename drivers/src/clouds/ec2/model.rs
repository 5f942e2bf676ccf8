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

    /// If it is going or gone because EC2 could not start it.
    pub fn launch_failure(&self) -> Option<Fault> {
        let is_ending = matches!(self.state(), None | Some(InstanceState::Deleting));
        let StateReason { code, message } = self.state_reason.as_ref().filter(|_| is_ending)?;
        let has_run = code.is_empty() || code.ends_with("InitiatedShutdown") || code.starts_with("Server.Spot");
        (!has_run).then(|| late_failure(code, message))
    }
}

impl From<Described> for Instance {
    fn from(it: Described) -> Self {
        let (state, name) = (it.state().unwrap_or(InstanceState::Deleting), it.name());
        let failure = it.launch_failure().and_then(|fault| fault.to_failure());
        let tags: Tags = it.tag_set.item.into_iter().map(|tag| (tag.key, tag.value)).collect();
        Self {
            name: name.unwrap_or_else(|| it.instance_id.clone()),
            id: it.instance_id,
            size: tags.get(SIZE_TAG).cloned().unwrap_or(it.instance_type),
            owner: tags.get(OWNER_TAG).cloned().unwrap_or_default(),
            state,
            created: crate::time(it.launch_time),
            tags: Some(Arc::new(tags)),
            failure,
        }
    }
}

#[derive(Deserialize)]
pub struct ConsoleOutput {
    /// In base64, and missing until the instance has written something.
    #[serde(default)]
    pub output: String,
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
    #[serde(default)]
    pub ena_support: bool,
}

impl Image {
    pub fn root_volume(&self) -> Option<&Volume> {
        let is_root = |device: &&Device| Some(&device.device_name) == self.root_device_name.as_ref();
        self.block_device_mapping.item.iter().find(is_root)?.ebs.as_ref()
    }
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
    #[serde(default)]
    pub network_info: Network,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Network {
    pub ena_support: String,
    efa_info: Option<Efa>,
    network_cards: Set<Card>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Efa {
    maximum_efa_interfaces: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub network_card_index: u32,
    pub maximum_network_interfaces: u32,
}

impl Network {
    /// The cards that can each have an EFA.
    pub fn efa_cards(&self) -> &[Card] {
        let (cards, most) =
            (&self.network_cards.item, self.efa_info.as_ref().map_or(0, |it| it.maximum_efa_interfaces));
        &cards[..most.min(cards.len())]
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cpus {
    pub default_v_cpus: u32,
    default_cores: Option<u32>,
    #[serde(default)]
    valid_threads_per_core: Set<u32>,
}

impl Cpus {
    /// `None` if it has one thread for each core anyway, or cannot turn the second off.
    pub fn cores_without_smt(&self) -> Option<u32> {
        self.default_cores.filter(|&cores| cores < self.default_v_cpus && self.valid_threads_per_core.item.contains(&1))
    }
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
    count: u32,
    /// What a type with a fraction of a card has, whose `count` is 0.
    #[serde(default, rename = "logicalGpuCount")]
    logical_count: u32,
}

impl Gpu {
    pub fn count(&self) -> u32 {
        if self.count > 0 { self.count } else { self.logical_count }
    }

    /// A fraction has a type of its own, so that a job that asks for the card never gets less.
    pub fn kind(&self) -> String {
        self.name.to_lowercase().replace(' ', "-") + if self.count == 0 { "-slice" } else { "" }
    }
}
