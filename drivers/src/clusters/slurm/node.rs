//! Nodes, as `scontrol show nodes` prints them.

use std::time::Duration;

use nodetide_planner::{Name, Resources};
use nodetide_pool::{ClusterNodeState, DriverError, DriverResult, EVICTION_NOTICE};

use super::features::{ON_DEMAND_FEATURE, PARTITION_FEATURE, SPOT_FEATURE, UNMANAGED_FEATURE, prefixed};
use super::request::gres_feature;
use super::text::{Gres, OUR_MARK, Record, epoch_seconds};
use crate::wording::fit_to_show;

/// The controller saves its state at most this long after a change.
pub const SAVE_DELAY: Duration = Duration::from_secs(7);

const SILENCE_REASON: &str = "not responding";
/// Slurm adds this to whatever reason the reboot had.
const FAILED_REBOOT_REASON: &str = "reboot timed out";

/// How the reasons begin that Slurm and its usual health checker give, in lower case. Any other is a person's.
const FAULT_REASONS: [&str; 15] = [
    "batch job complete failure",
    "duplicate jobid",
    "epilog error",
    "gres/",
    "job epilog failed",
    "kill task failed",
    "low cpus",
    "low realmemory",
    "low socket",
    "low tmpdisk",
    "nhc:",
    "node silently failed and came back",
    "node unexpectedly rebooted",
    "prolog error",
    "slurmdspooldir is full",
];

#[derive(Clone, Debug)]
pub struct Node {
    pub name: Name,
    /// Its base state and flags, joined by `+`.
    flags: Name,
    pub is_silent: bool,
    pub address: Name,
    /// Without who gave it and when.
    pub reason: String,
    /// When the reason was given, in seconds since the epoch.
    pub reason_since: Option<u64>,
    /// When its slurmd started, likewise, or zero.
    pub up_since: u64,
    pub capacity: Resources,
    allocated: Resources,
    /// A job with `--exclusive=user` or `=mcs` keeps others off it.
    is_claimed: bool,
    pub weight: u32,
    pub features: Vec<Name>,
    gres_features: Vec<Name>,
    pub partitions: Vec<Name>,
}

impl Node {
    /// A node that cannot be read fails the listing: leaving it out would say that it is gone.
    pub fn all(output: &str) -> DriverResult<Vec<Self>> {
        let unreadable = |what: &str| DriverError::new(format!("`scontrol show nodes` printed {what:.80}"));
        let read =
            |record: Record| Self::parse(record).ok_or_else(|| unreadable(&format!("an unreadable {:?}", record.0)));
        let nodes: Vec<_> = Record::all(output, "NodeName").map(read).collect::<DriverResult<_>>()?;
        // With only placeholders it prints nothing, and with no nodes at all a sentence.
        if nodes.is_empty() && !output.trim().is_empty() && !output.starts_with("No nodes") {
            return Err(unreadable(&format!("{output:?}")));
        }
        Ok(nodes)
    }

    fn parse(record: Record) -> Option<Self> {
        let gpus = |key| {
            Gres::of_node(record.get(key)).filter(Gres::is_gpu).map(|gres| gres.count).fold(0, u32::saturating_add)
        };
        let cpus = record.number("CPUEfctv").or_else(|| record.number("CPUTot"))?;
        let before_notes =
            [" Comment=", " Extra="].iter().fold(record.0, |line, key| line.split(key).next().unwrap_or(line));
        let reason = Record(before_notes).rest("Reason").unwrap_or_default();
        let stamped = reason.trim().strip_suffix(']').and_then(|reason| reason.rsplit_once(" ["));
        let (reason, stamp) = stamped.unwrap_or((reason.trim(), ""));
        Some(Self {
            address: record.get("NodeAddr").into(),
            name: record.get("NodeName").into(),
            flags: record.rest("State").map(|_| record.get("State"))?.into(),
            is_silent: record.get("State").contains("NOT_RESPONDING"),
            reason: reason.to_owned(),
            reason_since: stamp.rsplit_once('@').and_then(|(_, time)| time.parse().ok()),
            up_since: record.number("SlurmdStartTime").unwrap_or(0),
            capacity: Resources {
                scratch_mib: record.number("TmpDisk")?,
                ..Resources::new(
                    cpus,
                    record.number::<u32>("RealMemory")?.saturating_sub(record.number("MemSpecLimit").unwrap_or(0)),
                    gpus("Gres"),
                )
            },
            allocated: Resources::new(record.number("CPUAlloc")?, record.number("AllocMem")?, gpus("GresUsed")),
            is_claimed: !record.get("Owner").is_empty() || !record.get("MCS_label").is_empty(),
            weight: record.number("Weight")?,
            features: record.names("AvailableFeatures"),
            gres_features: Gres::of_node(record.get("Gres")).filter_map(|gres| gres_feature(&gres)).collect(),
            partitions: record.names("Partitions"),
        })
    }

    fn has_flag(&self, wanted: &[&str]) -> bool {
        self.flags.split('+').any(|flag| wanted.contains(&flag))
    }

    pub fn is_placeholder(&self) -> bool {
        self.has_flag(&["FUTURE"])
    }

    /// It joined by `slurmd -Z`. Deleting any other node can bring down the controller of Slurm 22.05.
    pub fn is_dynamic(&self) -> bool {
        self.has_flag(&["DYNAMIC_NORM"])
    }

    /// A placeholder, or a node that joined with our boot script.
    pub fn is_ours(&self) -> bool {
        self.is_placeholder() || self.features.iter().any(|own| own == ON_DEMAND_FEATURE || own == SPOT_FEATURE)
    }

    /// Why jobs cannot use it although it is up. `scontrol reconfigure` does both of these to dynamic nodes on 22.05.
    pub fn damage(&self) -> Option<&'static str> {
        if !self.is_ours() {
            None
        } else if self.partitions.is_empty() {
            Some("Slurm has it in no partition")
        } else {
            (self.has_flag(&["ALLOCATED"]) && !self.shows_work()).then_some("Slurm counts a job on it that has ended")
        }
    }

    /// No job can start on it.
    pub fn is_closed(&self) -> bool {
        self.has_flag(&["DRAIN", "DOWN"])
    }

    /// A spot node has drained itself, which looks like a person's hold.
    pub fn is_being_evicted(&self) -> bool {
        self.reason.ends_with(EVICTION_NOTICE)
    }

    pub fn has_our_drain(&self) -> bool {
        self.has_flag(&["DRAIN"]) && self.reason.starts_with(OUR_MARK)
    }

    /// A controller that is killed before it has saved a drain brings the node back open, and may start a job on an
    /// instance that is being destroyed.
    pub fn until_drain_is_saved(&self) -> Duration {
        self.reason_since.filter(|_| self.has_our_drain()).map_or(Duration::ZERO, |since| {
            SAVE_DELAY.saturating_sub(Duration::from_secs(epoch_seconds().saturating_sub(since)))
        })
    }

    pub fn has_allocation(&self) -> bool {
        self.allocated != Resources::NONE
    }

    /// Resources are in use, or a job is cleaning up. A suspended job may not show here.
    pub fn shows_work(&self) -> bool {
        self.has_allocation() || self.has_flag(&["COMPLETING"])
    }

    /// By Slurm's count of its jobs, which can be too high: see [`damage`](Self::damage).
    pub fn counts_as_busy(&self) -> bool {
        self.has_flag(&["ALLOCATED", "MIXED", "COMPLETING"])
    }

    /// Slurm's or a person's words for why it is out of service.
    pub fn trouble(&self) -> Option<Name> {
        let words = match self.state() {
            ClusterNodeState::Open | ClusterNodeState::Drained => return None,
            _ if !self.reason.is_empty() && !self.reason.starts_with(OUR_MARK) => &self.reason,
            // 22.05 records no reason for a node that is drained already, as ours are when they join.
            _ if self.has_flag(&["INVALID_REG"]) => "it has less hardware than it declared; slurmctld's log says what",
            ClusterNodeState::Faulty if let Some(damage) = self.damage() => damage,
            _ if self.has_flag(&["REBOOT_REQUESTED", "REBOOT_ISSUED"]) => "it is being rebooted",
            _ if self.is_silent => "Not responding",
            _ => self.flags.as_str(),
        };
        Some(fit_to_show(words, &[]).into())
    }

    pub fn state(&self) -> ClusterNodeState {
        let reason = self.reason.to_lowercase();
        let has_failed_reboot = reason.ends_with(FAILED_REBOOT_REASON) && self.is_closed();
        let is_fault = self.has_flag(&["INVALID_REG"]) || FAULT_REASONS.iter().any(|start| reason.starts_with(start));
        // A person must give a reason. A node that joins closed has none.
        let is_ours = reason.is_empty() || reason.starts_with(OUR_MARK);
        let is_a_persons = !is_ours && !is_fault && !reason.starts_with(SILENCE_REASON);
        if has_failed_reboot {
            ClusterNodeState::Faulty
        } else if (is_a_persons && self.is_closed()) || self.has_flag(&["FAIL", "REBOOT_REQUESTED", "REBOOT_ISSUED"]) {
            ClusterNodeState::Held
        } else if self.is_silent {
            ClusterNodeState::Down
        } else if is_fault && self.is_closed() {
            ClusterNodeState::Faulty
        } else if self.has_flag(&["DOWN", "UNKNOWN"]) {
            ClusterNodeState::Down
        } else if self.damage().is_some() {
            ClusterNodeState::Faulty
        } else if self.is_closed() {
            ClusterNodeState::Drained
        } else {
            ClusterNodeState::Open
        }
    }

    /// The room that any job could use. Slurm compares scratch with a job's need, but does not count it.
    pub fn free(&self) -> Resources {
        let is_taken = self.is_claimed || self.has_flag(&["RESERVED", "MAINTENANCE", "MAINT"]);
        if is_taken { Resources::NONE } else { self.capacity - self.allocated }
    }

    /// What the planner matches jobs with, if the node is not ours.
    pub fn features_as_unmanaged(&self) -> impl Iterator<Item = Name> {
        let partitions = self.partitions.iter().map(|name| prefixed(PARTITION_FEATURE, name));
        self.features.iter().chain(&self.gres_features).cloned().chain(partitions).chain([UNMANAGED_FEATURE.into()])
    }
}
