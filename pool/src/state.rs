//! What the pool knows. The parts that decide read it, and change nodes through [`State::change`].

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{BarCause, Money, Name, Queue, Time};

use crate::billing::Billing;
use crate::brakes::{Brakes, FailureKind};
use crate::chargeback::{self, Chargeback};
use crate::ledger::Ledger;
use crate::node::{Node, NodeId, Notice, Transition};
use crate::pairing::Pairing;
use crate::recorder::Recorder;
use crate::refusals::{Attempt, Refusals, SizeKey};
use crate::running_jobs::RunningJobs;
use crate::sources::Sources;
use crate::timetable::Timetable;
use crate::tombstones::Tombstones;
use crate::{Counters, EventKind, NodeRecord, NodeState, Phase, PoolRecord, Settings};

pub(crate) struct State {
    pub settings: Settings,
    pub phase: Phase,
    pub started: Time,
    /// All that follows from one input happens at one time.
    pub now: Time,
    /// From the cluster, or until it answers from the journal.
    pub cluster_id: Option<Name>,
    pub queue: Arc<Queue>,
    pub running_jobs: RunningJobs,
    pub sources: Sources,
    pub ledger: Ledger,
    pub tombstones: Tombstones,
    pub pairing: Pairing,
    /// Nodes that the scheduler is yet to be asked to ping.
    pub to_ping: Vec<Name>,
    pub refusals: Refusals,
    /// The sizes and zones of evicted nodes, until the planner hears of them.
    pub evicted: Vec<(SizeKey, Option<Name>)>,
    pub brakes: Brakes,
    pub billing: Billing,
    pub chargeback: Chargeback,
    pub timetable: Timetable,
    pub recorder: Recorder,
    pub counters: Counters,
    /// The earliest time at which some part wants another round.
    pub next_round: Cell<Time>,
}

impl State {
    pub fn new(settings: Settings, pool: PoolRecord, days: Vec<(Time, i64)>, keeps_history: bool, now: Time) -> Self {
        Self {
            phase: Phase::Starting,
            started: now,
            now,
            cluster_id: None,
            queue: Arc::default(),
            running_jobs: RunningJobs::default(),
            sources: Sources::new(&settings, now),
            ledger: Ledger::default(),
            tombstones: Tombstones::default(),
            pairing: Pairing::default(),
            to_ping: Vec::new(),
            refusals: Refusals::default(),
            evicted: Vec::new(),
            brakes: Brakes::default(),
            billing: Billing::new(&settings, days, now),
            chargeback: Chargeback::default(),
            timetable: Timetable::default(),
            recorder: Recorder::new(pool, keeps_history),
            counters: Counters::default(),
            next_round: Cell::new(Time::NEVER),
            settings,
        }
    }

    pub fn wake_at(&self, time: Time) {
        self.next_round.update(|next| next.min(time));
    }

    pub fn announce(&mut self, event: EventKind) {
        self.recorder.announce(self.now, event);
    }

    pub fn review_running_jobs(&mut self) {
        let listed = self.sources.queue.began.filter(|_| self.knows_queue());
        self.running_jobs.review(&self.queue, listed, || self.ledger.has_busy_node(), self.now);
        self.wake_at(self.running_jobs.next_review(self.now));
    }

    pub fn knows_queue(&self) -> bool {
        self.sources.queue.is_known(self.now)
    }

    pub fn knows_nodes(&self) -> bool {
        self.sources.nodes.is_known(self.now)
    }

    pub fn knows_cloud(&self, cloud: usize) -> bool {
        self.sources.clouds[cloud].is_known(self.now)
    }

    /// Brings the journal's spend, and the budget's period, up to now.
    pub fn book(&mut self) {
        chargeback::book(self);
        self.billing.book(&self.ledger, &self.settings, &mut self.recorder, self.now);
    }

    /// Of a node that is requested now.
    pub fn new_record(&self, name: Name, cloud: usize, size: Name, price: Money) -> NodeRecord {
        NodeRecord {
            name,
            owner: self.settings.owner.clone(),
            cluster: self.cluster_id.clone().unwrap_or_default(),
            cloud: self.settings.rules.clouds[cloud].name.clone(),
            place: self.settings.clouds[cloud].place.clone(),
            zone: None,
            size,
            partition: None,
            price,
            state: NodeState::Requested,
            instance: None,
            created: self.now,
            joined: false,
            lost: false,
            order: None,
            evicts: false,
            billed_from: None,
            billed_until: self.now,
            together: false,
            rolled_back: false,
            bought_for: None,
            is_on_trial: true,
            failure: None,
            down: None,
            longest_job: Duration::ZERO,
        }
    }

    /// Runs a transition, and tells the other parts what came of it. A node that ends leaves the ledger.
    pub fn change<T>(&mut self, id: NodeId, change: impl FnOnce(&mut Transition<'_>) -> T) -> T {
        let (result, notices) = self.ledger.change(id, self.now, &self.settings, change);
        for notice in notices {
            self.pass_on(id, notice);
        }
        result
    }

    pub fn change_all(&mut self, is_wanted: impl Fn(&Node) -> bool, change: impl Fn(&mut Transition<'_>)) {
        self.ledger.select(is_wanted).into_iter().for_each(|id| self.change(id, &change));
    }

    /// The same, where no node that simply runs jobs is wanted.
    pub fn change_eventful(&mut self, is_wanted: impl Fn(&Node) -> bool, change: impl Fn(&mut Transition<'_>)) {
        let wanted: Vec<NodeId> =
            self.ledger.eventful().filter(|(_, node)| is_wanted(node)).map(|(id, _)| id).collect();
        wanted.into_iter().for_each(|id| self.change(id, &change));
    }

    fn pass_on(&mut self, id: NodeId, notice: Notice) {
        let (node, settings, now) = (&self.ledger[id], &self.settings, self.now);
        let record = &node.record;
        match notice {
            Notice::Entered(reason) => {
                let NodeRecord { name, cloud, size, price, state, .. } = record.clone();
                match state {
                    NodeState::Failed => self.recorder.remove(name.clone()),
                    _ => self.recorder.save(record),
                }
                if matches!(state, NodeState::Gone | NodeState::Failed) {
                    self.ledger.remove(id);
                }
                self.announce(EventKind::Node { name, cloud, size, price, state, reason });
            }
            Notice::Edited => self.recorder.save(record),
            Notice::BillMoved { old, new } => self.billing.move_start(node, old, new, settings, &mut self.recorder),
            Notice::InstanceGone(billed_until) => {
                self.billing.close(node, billed_until, settings, &mut self.recorder);
                self.tombstones.add(
                    record.name.clone(),
                    record.instance.clone(),
                    record.lost,
                    record.joined || node.in_cluster.state.is_some(),
                    now,
                );
                if !record.rolled_back && !node.in_cloud.has_failed {
                    self.refusals.free_quota(node.cloud);
                }
            }
            Notice::CreateFailed(why) => {
                self.refusals.bar(node.size_key(), BarCause::CreatesFail, &why, None, settings, now)
            }
            Notice::Refused(refusal) => {
                // A node that has run for hours says nothing about whose turn it is.
                let attempt = Attempt { chosen: if record.joined { now } else { record.created }, ..node.attempt() };
                self.refusals.take(&attempt, &refusal, settings, now);
            }
            Notice::Evicted => self.evicted.push((node.size_key(), record.zone.clone())),
            Notice::FailedTrial(kind, story) => {
                self.counters.boot_failures += u64::from(
                    matches!(kind, FailureKind::NeverJoined | FailureKind::Broke { .. }) && !node.trial.has_had_job,
                );
                self.brakes.on_failure(node, kind, story, settings, now);
            }
            Notice::PassedTrial => self.brakes.on_success(node, settings),
            Notice::Recovered => self.brakes.on_recovery(node, settings),
            Notice::FailureExplained => self.brakes.amend(&record.name, record.failure.as_deref().unwrap_or_default()),
            Notice::NeedsCloudListing(after) => self.sources.clouds[node.cloud].need_after(after),
            Notice::NeedsNodeListing => self.sources.await_nodes(now),
            Notice::NeedsPing => self.to_ping.extend((!settings.dry_run).then(|| record.name.clone())),
        }
    }
}
