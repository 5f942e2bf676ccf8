//! The daemon: it takes in listings and answers, asks the planner, and starts operations.
//!
//! It never waits. Decisions are serial, and each is in the ledger and the journal before it is sent.

mod actor;
mod alerts;
mod books;
mod budget;
mod creates;
mod decide;
mod dispatch;
mod instances;
mod members;
mod money_alerts;
mod outages;
mod publish;
mod recall;
mod reservations;
mod steering;
mod teardown;
mod wishes;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use actix::{Addr, SpawnHandle};
use nodetide_planner::{ForeignNode, Money, Name, Node, Plan, Planner, Queue, Resources, Rules, Time};
use tokio::sync::watch;

pub(crate) use self::actor::{Heard, Ping, Publish, Reload, Stop};
pub(crate) use self::publish::first_snapshot;
use crate::backoff::Backoff;
use crate::ledger::{Entry, Ledger};
use crate::operation::{Drivers, Lane};
use crate::poller::{Post, Slot};
use crate::recorder::Recorder;
use crate::supply::{SizeKey, Supply};
use crate::watchdog::Watchdog;
use crate::{Alert, Clock, Counters, DaemonError, EventKind, NodeRecord, NodeState, Phase, Sample, Settings, Snapshot};
use nodetide_pool::{ClusterNode, Instance, Opening};

/// The daemon's end of a poller.
pub(crate) struct Feed<T> {
    pub post: Rc<Post>,
    pub slot: Rc<Slot<T>>,
    /// When the last listing that was taken in began.
    began: Option<Time>,
    /// A listing begun at or after this is wanted.
    wanted: Time,
}

impl<T> Feed<T> {
    pub fn new(name: &str, settings: &Settings, now: Time) -> Self {
        Self {
            post: Rc::new(Post::new(name.into(), settings.polling, now)),
            slot: Rc::default(),
            began: None,
            wanted: Time::NEVER,
        }
    }

    fn want_at(&mut self, time: Time) {
        self.wanted = self.wanted.min(time);
    }

    fn take(&mut self) -> Option<(Time, T)> {
        let listing = self.slot.take()?;
        self.began = Some(listing.began);
        if listing.began >= self.wanted {
            self.wanted = Time::NEVER;
        }
        Some((listing.began, listing.value))
    }

    fn is_unknown(&self, now: Time) -> bool {
        self.began.is_none() || self.post.is_unknown(now)
    }
}

pub(crate) struct Roster {
    pub identity: Name,
    pub nodes: Arc<Vec<ClusterNode>>,
}

pub(crate) struct Feeds {
    pub queue: Feed<Arc<Queue>>,
    pub nodes: Feed<Roster>,
    pub clouds: Vec<Feed<Vec<Instance>>>,
}

impl Feeds {
    fn posts(&self) -> impl Iterator<Item = &Post> {
        [&*self.queue.post, &*self.nodes.post].into_iter().chain(self.clouds.iter().map(|cloud| &*cloud.post))
    }
}

#[derive(Clone, Default)]
struct CloudState {
    /// Holds back every create after throttling, or while one size after another is refused.
    creates: Backoff,
    look_ups: Backoff,
    next_sweep: Time,
    /// Instances with our owner's tag and another cluster's, in the last listing.
    of_other_clusters: usize,
}

pub(crate) struct Outlets {
    pub recorder: Recorder,
    pub snapshots: watch::Sender<Arc<Snapshot>>,
    pub ended: watch::Sender<Option<Result<(), DaemonError>>>,
}

pub(crate) struct Daemon {
    settings: Settings,
    /// The settings' rules, for snapshots to share.
    rules: Arc<Rules>,
    drivers: Drivers,
    feeds: Feeds,
    outlets: Outlets,
    watchdog: Addr<Watchdog>,
    clock: Clock,
    random: fastrand::Rng,

    phase: Phase,
    started: Time,
    /// Read once for each message, so that all that follows from one happens at one time.
    now: Time,
    /// From the cluster, or until it answers from the journal.
    cluster_id: Option<Name>,
    /// The journal knew no node at the start, so it may have been lost.
    began_blank: bool,
    /// After instances were found without a journal, nothing is bought until each cloud was listed after this.
    lag_ends: Option<Time>,
    /// The cluster has working nodes that are named like ours, and that no known instance explains.
    has_strays: bool,

    planner: Planner,
    /// The cluster's word on what the sizes offer, as the planner has it.
    capacities: Option<Arc<[Resources]>>,
    last_plan: Option<Plan>,
    /// It was made in this round, so it stands behind every create that is due.
    is_plan_fresh: bool,
    ledger: Ledger,
    foreign: Vec<ForeignNode>,
    tombs: teardown::Tombs,
    to_greet: Vec<Opening>,
    supply: Supply,
    clouds: Vec<CloudState>,
    agreement: members::Agreement,
    /// A listing that came too early to count towards the agreement showed jobs starting.
    room_shrank_unseen: bool,
    queue_changed: Time,
    /// The last plan waits for a listing of the nodes begun at or after this.
    relist: Time,
    was_source_troubled: bool,
    has_outage_ended: bool,
    in_flight: BTreeMap<Lane, usize>,
    evictions: Backoff,
    eviction_error: Option<String>,

    books: books::Books,
    rationing: budget::Rationing,
    /// Since when nodes have been paid for with no job on any.
    workless_since: Option<Time>,
    last_sample: Option<Sample>,
    counters: Counters,
    spent_on_gone: Money,
    alerts: Vec<Alert>,
    rejection: Option<String>,
    dry_run_report: BTreeSet<String>,

    is_thinking_soon: bool,
    /// The earliest time at which something asked for another round, and the timer that is set.
    next_round: Time,
    timer: Option<(Time, SpawnHandle)>,
    published: Time,
}

impl Daemon {
    pub fn new(
        settings: Settings,
        drivers: Drivers,
        feeds: Feeds,
        outlets: Outlets,
        watchdog: Addr<Watchdog>,
        clock: Clock,
        seed: u64,
    ) -> Self {
        let now = clock.now();
        Self {
            planner: Planner::new(settings.rules.clone()),
            clouds: vec![CloudState::default(); settings.clouds.len()],
            rules: Arc::new(settings.rules.clone()),
            settings,
            drivers,
            feeds,
            outlets,
            watchdog,
            clock,
            random: fastrand::Rng::with_seed(seed),
            phase: Phase::Starting,
            started: now,
            now,
            cluster_id: None,
            began_blank: true,
            lag_ends: None,
            has_strays: false,
            capacities: None,
            last_plan: None,
            is_plan_fresh: false,
            ledger: Ledger::default(),
            foreign: Vec::new(),
            tombs: teardown::Tombs::default(),
            to_greet: Vec::new(),
            supply: Supply::default(),
            agreement: members::Agreement::Reached,
            room_shrank_unseen: false,
            queue_changed: Time::default(),
            relist: Time::NEVER,
            was_source_troubled: false,
            has_outage_ended: false,
            in_flight: BTreeMap::new(),
            evictions: Backoff::default(),
            eviction_error: None,
            books: books::Books::default(),
            rationing: budget::Rationing::default(),
            workless_since: None,
            last_sample: None,
            counters: Counters::default(),
            spent_on_gone: Money::ZERO,
            alerts: Vec::new(),
            rejection: None,
            dry_run_report: BTreeSet::new(),
            is_thinking_soon: false,
            next_round: Time::NEVER,
            timer: None,
            published: Time::default(),
        }
    }

    fn wake_at(&mut self, time: Time) {
        self.next_round = self.next_round.min(time);
    }

    /// Per hour, of all that counts against the cap.
    fn total_price(&self) -> Money {
        self.ledger.nodes.iter().map(|node| node.price).sum()
    }

    fn size_key(&self, index: usize) -> SizeKey {
        (self.ledger.nodes[index].cloud, self.ledger.entries[index].size_name.clone())
    }

    fn find_size(&self, cloud: usize, name: &str) -> Option<usize> {
        self.settings.rules.sizes.iter().position(|size| size.cloud == cloud && size.name == name)
    }

    fn find_zone(&self, cloud: usize, zone: Option<&Name>) -> Option<u16> {
        self.settings.clouds[cloud].zones.iter().position(|known| Some(known) == zone).map(|place| place as u16)
    }

    fn enrol(&mut self, node: Node, entry: Entry) -> usize {
        self.ledger.add(Node { zone: self.find_zone(node.cloud, entry.zone.as_ref()), ..node }, entry)
    }

    /// Every change of a node's state goes through here, and is one event.
    fn enter(&mut self, index: usize, state: NodeState, reason: impl ToString) {
        self.ledger.entries[index].state = state;
        let record = self.record(index);
        let NodeRecord { name, cloud, size, price, .. } = record.clone();
        match state {
            NodeState::Failed => self.outlets.recorder.remove(name.clone()),
            _ => self.outlets.recorder.save(record),
        }
        if matches!(state, NodeState::Gone | NodeState::Failed) {
            self.ledger.end(index);
        }
        self.outlets
            .recorder
            .announce(self.now, EventKind::Node { name, cloud, size, price, state, reason: reason.to_string() });
    }

    fn record(&self, index: usize) -> NodeRecord {
        let (node, entry) = (&self.ledger.nodes[index], &self.ledger.entries[index]);
        NodeRecord {
            name: node.name.clone(),
            owner: self.settings.owner.clone(),
            cluster: self.cluster_id.clone().unwrap_or_default(),
            cloud: self.settings.rules.clouds[node.cloud].name.clone(),
            place: self.settings.clouds[node.cloud].place.clone(),
            zone: entry.zone.clone(),
            size: entry.size_name.clone(),
            price: node.price,
            state: entry.state,
            instance: entry.instance.clone(),
            created: node.created,
            joined: entry.joined,
            lost: entry.lost,
            order: entry.order,
            evicts: entry.evicts,
            billed_from: entry.billed_from,
            billed_until: entry.billed_until,
        }
    }
}
