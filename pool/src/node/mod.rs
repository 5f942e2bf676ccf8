//! One node, from before its create is sent until its instance is confirmed gone.

#[cfg(test)]
mod tests;
mod transitions;

use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Money, Name, NodeReason, Order, Resources, Stage, Time};

pub(crate) use self::transitions::{Notice, Transition};
use crate::backoff::Backoff;
use crate::refusals::{Attempt, SizeKey};
use crate::{ClusterNodeState, JobTag, NodeRecord, NodeState, Opening, Settings};

/// After this many failures in a row a call is reported as stuck.
const STUCK_AFTER: u32 = 5;

slotmap::new_key_type! {
    /// Stays valid for as long as the node is in the ledger, and never names another.
    pub(crate) struct NodeId;
}

/// Only a [`Transition`] changes it.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// All that survives a restart.
    pub record: NodeRecord,
    pub life: Life,
    /// Why the last plan keeps or retires it.
    pub reason: NodeReason,
    /// Its cloud, size and zone as places in the settings' lists. A reload may remove the size or the zone.
    pub cloud: usize,
    pub size: Option<usize>,
    pub zone: Option<u16>,
    /// The partition whose caps it counts against.
    pub partition: Option<usize>,
    /// It booted for another partition than its size is now in, and the scheduler still has it there.
    pub is_misplaced: bool,
    /// Of the call that it waits for.
    pub backoff: Backoff,
    /// The last answer to its create, known or unknown: `listing_lag` runs from here.
    pub accepted: Time,
    /// What the driver said when its create last ended without an outcome.
    pub create_error: Option<Name>,
    /// This process did not create it, so its boot says nothing of how long boots take.
    pub inherited: bool,
    pub trial: Trial,
    pub in_cloud: CloudView,
    pub in_cluster: ClusterView,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Life {
    Requested(Request),
    Booting {
        /// `boot_timeout` runs from here.
        since: Time,
        /// Its deadline was put off, because the listing of the nodes was in doubt.
        is_extended: bool,
    },
    /// It has joined the cluster.
    InService {
        is_draining: bool,
        /// An open or a drain that no listing has confirmed yet.
        task: Option<Task>,
        outage: Option<Outage>,
    },
    /// The scheduler releases it, and then the cloud destroys it.
    Destroying(Task),
    Gone,
    /// There never was an instance.
    Failed,
}

/// How a node's create stands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub progress: Progress,
    /// Attempts that may have made an instance.
    pub unknown_attempts: u32,
    /// Listings begun after `listing_lag` that lacked it.
    pub absences: u32,
    /// A later attempt was refused, so it is unlikely to come.
    pub refused: bool,
    /// No job counts on it now.
    pub withdrawn: bool,
}

/// The one call that a node waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub verb: Verb,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Create,
    Open,
    Drain,
    /// Reads the console log of a node that has failed.
    Inspect,
    Release,
    Destroy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    /// To be sent once the back-off is over.
    #[default]
    Due,
    InFlight,
    /// Only a listing begun after this says what came of it.
    Answered(Time),
}

/// A node that has joined is down, or missing from the cluster. Its record has the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    /// `down_timeout` runs from here.
    pub since: Time,
    /// When this process first saw it.
    pub seen: Time,
    /// It went down at about the same time as many others.
    pub with_others: bool,
    /// So the controller or the network is the suspect, and nothing has refuted that yet.
    pub is_suspect: bool,
}

/// What it has done so far, as far as the brakes care.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trial {
    /// When this process first saw it in service.
    pub joined: Option<Time>,
    pub has_had_job: bool,
    /// `jobs` may lack one that it has taken.
    pub has_new_job: bool,
    pub jobs: Vec<JobTag>,
    pub was_reported_unused: bool,
}

/// What its cloud's listings say.
#[derive(Clone, Debug, Default)]
pub(crate) struct CloudView {
    pub was_listed: bool,
    /// A listing lacked it, and a look-up is due then.
    pub look_up_at: Option<Time>,
    /// Since when the cloud has denied that it exists, while the cluster shows it alive.
    pub disputed_since: Option<Time>,
    /// Why the cloud failed to start it.
    pub failure: Option<Name>,
    /// Since when it is listed as stopped, or as being deleted.
    pub halted_since: Option<Time>,
    /// It booted from an image or user data that has since changed.
    pub is_outdated: bool,
    /// The cloud accepted it, and has since said why it cannot start it.
    pub has_failed: bool,
    /// It is spot, and the cloud is about to take it back.
    pub is_being_evicted: bool,
    /// The planner has been told of its eviction.
    pub is_eviction_counted: bool,
}

/// What the cluster's listings say. [`nodetide_planner::Node`] explains the fields.
#[derive(Clone, Debug)]
pub(crate) struct ClusterView {
    /// When the last listing began.
    pub as_of: Time,
    /// `None` if the last listing lacked it.
    pub state: Option<ClusterNodeState>,
    pub is_silent: bool,
    /// A release before this would only wait.
    pub releasable_at: Time,
    pub jobs: u32,
    pub free: Resources,
    pub idle_since: Time,
    pub idle_listings: u32,
    pub allocatable: Option<Resources>,
    pub named: bool,
    pub jobs_have_ended: bool,
    pub is_protected: bool,
    /// Since when it has had no work and yet could not go: something names it, or its last job does not clean up.
    pub pinned_since: Option<Time>,
    pub reason: Option<Name>,
    pub features: Option<Arc<[Name]>>,
}

impl Task {
    fn due(verb: Verb) -> Self {
        Self { verb, progress: Progress::Due }
    }
}

impl Life {
    fn state(self) -> NodeState {
        match self {
            Self::Requested(_) => NodeState::Requested,
            Self::Booting { .. } => NodeState::Booting,
            Self::InService { is_draining: false, .. } => NodeState::Ready,
            Self::InService { is_draining: true, .. } => NodeState::Draining,
            Self::Destroying(_) => NodeState::Destroying,
            Self::Gone => NodeState::Gone,
            Self::Failed => NodeState::Failed,
        }
    }
}

fn is_misplaced(record: &NodeRecord, size: Option<usize>, Settings { rules, .. }: &Settings) -> bool {
    record.partition.as_ref() != rules.partition_name(size.and_then(|size| rules.sizes[size].partition))
}

impl Node {
    /// A node whose create is yet to be sent.
    pub fn requested(record: NodeRecord, cloud: usize, reason: NodeReason, settings: &Settings) -> Self {
        let (life, now) = (Life::Requested(Request::default()), record.created);
        Self { life, reason, inherited: false, ..Self::inherited(record, cloud, settings, now) }
    }

    /// A node from the journal, or an instance that was found in the cloud.
    pub fn inherited(record: NodeRecord, cloud: usize, settings: &Settings, now: Time) -> Self {
        let life = match record.state {
            // The crash may have come just after it was sent.
            NodeState::Requested => Life::Requested(Request { unknown_attempts: 1, ..Request::default() }),
            NodeState::Booting => Life::Booting { since: now, is_extended: false },
            NodeState::Ready => Life::InService { is_draining: false, task: None, outage: None },
            NodeState::Draining => Life::InService { is_draining: true, task: None, outage: None },
            NodeState::Destroying => {
                Life::Destroying(Task::due(if record.lost { Verb::Destroy } else { Verb::Release }))
            }
            NodeState::Gone => Life::Gone,
            NodeState::Failed => Life::Failed,
        };
        let (size, partition) = settings.place_node(cloud, &record);
        Self {
            life,
            reason: NodeReason::Unknown,
            cloud,
            size,
            partition,
            is_misplaced: is_misplaced(&record, size, settings),
            zone: settings.find_zone(cloud, record.zone.as_ref()),
            backoff: Backoff::default(),
            // One that had not joined may have been accepted only just now.
            accepted: if record.joined { record.created } else { now },
            create_error: None,
            inherited: true,
            trial: Trial::default(),
            in_cloud: CloudView::default(),
            in_cluster: ClusterView {
                as_of: Time::default(),
                state: None,
                is_silent: false,
                releasable_at: Time::default(),
                jobs: 0,
                free: Resources::NONE,
                idle_since: now,
                idle_listings: 0,
                allocatable: None,
                named: false,
                jobs_have_ended: false,
                is_protected: false,
                pinned_since: None,
                reason: None,
                features: None,
            },
            record,
        }
    }

    pub fn name(&self) -> &Name {
        &self.record.name
    }

    pub fn price(&self) -> Money {
        self.record.price
    }

    pub fn jobs(&self) -> u32 {
        self.in_cluster.jobs
    }

    /// Those that a destroy would kill.
    pub fn live_jobs(&self) -> u32 {
        if self.in_cluster.jobs_have_ended { 0 } else { self.in_cluster.jobs }
    }

    /// It was bought for a job, and no job has come to it yet.
    pub fn is_untried(&self) -> bool {
        let (record, trial) = (&self.record, &self.trial);
        record.is_on_trial
            && record.bought_for.is_some()
            && record.failure.is_none()
            && !trial.has_had_job
            && !trial.was_reported_unused
    }

    /// Those that it was seen to run. If the cluster does not list them, the one that it was bought for.
    pub fn jobs_on_trial(&self) -> impl Iterator<Item = &JobTag> {
        let is_unlisted = self.trial.has_had_job && self.trial.jobs.is_empty();
        self.trial.jobs.iter().chain(self.record.bought_for.as_ref().filter(|_| is_unlisted))
    }

    /// When it goes although the scheduler still claims it. It alerts half way there.
    pub fn pinned_until(&self, settings: &Settings) -> Time {
        let since = self.in_cluster.pinned_since.filter(|_| !self.in_cluster.is_protected && !self.is_held());
        since.map_or(Time::NEVER, |since| since + settings.spend.held_idle.saturating_mul(2))
    }

    /// It counts as booting, but it was found without a journal, or is older than a boot.
    pub fn may_work_unseen(&self, boot_timeout: Duration) -> bool {
        let is_doubtful = !self.record.is_on_trial || self.accepted > self.record.created + boot_timeout;
        self.inherited && is_doubtful && matches!(self.life, Life::Booting { .. })
    }

    pub fn boot_timeout(&self, settings: &Settings) -> Duration {
        self.size
            .and_then(|size| settings.rules.sizes[size].boot_timeout)
            .unwrap_or(settings.rules.scaling.boot_timeout)
    }

    pub fn size_key(&self) -> SizeKey {
        (self.cloud, self.record.size.clone())
    }

    pub fn attempt(&self) -> Attempt {
        Attempt { size: self.size_key(), zone: self.record.zone.clone(), chosen: self.record.created }
    }

    pub fn opening(&self) -> Opening {
        let instance = self.record.instance.clone().unwrap_or_default();
        Opening { name: self.name().clone(), instance, price: self.price() }
    }

    pub fn request(&self) -> Option<Request> {
        if let Life::Requested(request) = self.life { Some(request) } else { None }
    }

    pub fn outage(&self) -> Option<Outage> {
        if let Life::InService { outage, .. } = self.life { outage } else { None }
    }

    pub fn task(&self) -> Option<Task> {
        match self.life {
            Life::Requested(request) => Some(Task { verb: Verb::Create, progress: request.progress }),
            Life::InService { task, .. } => task,
            Life::Destroying(task) => Some(task),
            Life::Booting { .. } | Life::Gone | Life::Failed => None,
        }
    }

    pub fn progress(&self) -> Option<Progress> {
        self.task().map(|task| task.progress)
    }

    pub fn is_on_its_way(&self) -> bool {
        matches!(self.life, Life::Requested(_) | Life::Booting { .. })
    }

    pub fn is_stuck(&self) -> bool {
        self.backoff.failures >= STUCK_AFTER
    }

    /// Here or in the scheduler.
    pub fn is_held(&self) -> bool {
        self.record.order == Some(Order::Hold) || self.in_cluster.state == Some(ClusterNodeState::Held)
    }

    /// Whether only listings can still say what became of its create.
    pub fn awaits_listings(&self, is_cluster_known: bool) -> bool {
        let Some(request) = self.request().filter(|request| request.unknown_attempts > 0) else { return false };
        let is_sent_no_more = match request.progress {
            Progress::Due => request.withdrawn || self.size.is_none(),
            Progress::InFlight => false,
            Progress::Answered(_) => true,
        };
        // A node that works in the cluster exists, whatever the cloud lists.
        is_sent_no_more && is_cluster_known && self.in_cluster.state.is_none_or(|state| state == ClusterNodeState::Down)
    }

    pub fn stage(&self) -> Stage {
        use ClusterNodeState::{Down, Drained, Faulty, Held, Open};
        match self.life {
            Life::Requested(_) => Stage::Requested,
            Life::Booting { since, .. } => Stage::Booting { since },
            Life::InService { outage: Some(Outage { since, is_suspect, .. }), .. } => {
                Stage::Down { since, had_work: self.record.down.is_none_or(|down| down.had_work), alone: !is_suspect }
            }
            Life::InService { task, .. } => match (self.in_cluster.state, task.map(|task| task.verb)) {
                (Some(Open | Drained), Some(Verb::Open)) | (Some(Open), None) => Stage::Open,
                (Some(Open | Drained), Some(_)) => Stage::Closing,
                (Some(Drained), None) => Stage::Closed,
                (Some(Faulty), _) => Stage::Faulty,
                // After a restart, it is left alone until a listing shows it.
                (Some(Held | Down) | None, _) => Stage::Held,
            },
            Life::Destroying(_) | Life::Gone | Life::Failed => Stage::Leaving { stuck: self.is_stuck() },
        }
    }

    /// What the planner is told.
    pub fn for_planner(&self, settings: &Settings, now: Time) -> nodetide_planner::Node {
        let (record, listed, disputed_since) = (&self.record, &self.in_cluster, self.in_cloud.disputed_since);
        let has_overstayed = now >= self.pinned_until(settings);
        let dismissed = match () {
            () if has_overstayed => Some(NodeReason::Overstayed),
            () if record.rolled_back => Some(NodeReason::RolledBack),
            () => disputed_since
                .filter(|&since| now >= since + settings.rules.scaling.down_timeout)
                .map(|_| NodeReason::Unlisted),
        };
        // A new instance may be listed as stopped before it has started.
        let is_past_lag = record.joined || now >= self.accepted + settings.clouds[self.cloud].listing_lag;
        nodetide_planner::Node {
            name: record.name.clone(),
            cloud: self.cloud,
            zone: self.zone,
            size: self.size,
            partition: self.partition,
            price: record.price,
            created: record.created,
            stage: self.stage(),
            stopped: is_past_lag && self.in_cloud.halted_since.is_some_and(|since| listed.as_of > since),
            unusable: self.in_cloud.halted_since.is_some()
                || disputed_since.is_some()
                || self.request().is_some_and(|request| request.refused),
            jobs: if has_overstayed { 0 } else { listed.jobs },
            free: listed.free,
            idle_since: listed.idle_since,
            idle_listings: listed.idle_listings,
            allocatable: listed.allocatable,
            over_budget: false,
            guarded_for_budget: false,
            named: listed.named,
            features: listed.features.clone(),
            outdated: self.in_cloud.is_outdated || self.is_misplaced,
            dismissed,
            order: record.order,
        }
    }
}
