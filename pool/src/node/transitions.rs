//! All that can happen to a node. No other file writes to one.
//!
//! ```text
//! Requested ──▶ Booting ──▶ InService ◀──▶ Destroying ──▶ Gone
//!     │            └──────── never joined ──────▲
//!     ▼
//!   Failed                 An instance that vanishes is Gone, from any state.
//! ```

use std::time::Duration;

use nodetide_planner::{Action, Name, NodeReason, Order, Stage, Time};

use super::{Life, Node, Outage, Progress, Task, Verb};
use crate::backoff::{Backoff, FIRST_RETRY};
use crate::brakes::FailureKind;
use crate::spot::is_spot;
use crate::{
    CloudSettings, ClusterNode, ClusterNodeState, Down, DriverError, DriverResult, EVICTION_NOTICE, Instance,
    InstanceState, JobTag, Refusal, RefusalKind, SPEND_KEPT, Settings, VERSION_TAG,
};

/// Listings begun after `listing_lag` that must lack an unknown create before it no longer counts. It has no id to
/// look up, and one listing may be wrongly empty.
const ABSENCES_TO_SETTLE: u32 = 3;
/// A destroy that was accepted is sent again if the instance is still there after this, then twice as late each time.
const FIRST_REPEAT: Duration = Duration::from_secs(15);
/// A listing and a look-up in the same instant may share one fault.
const LOOK_UP_DELAY: Duration = Duration::from_secs(5);
/// Of a console log, so many lines and characters at its end are kept.
const CONSOLE_LINES: usize = 8;
const CONSOLE_CHARACTERS: usize = 600;

/// What the other parts of the pool must hear of a transition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// Its state changed, for this reason.
    Entered(String),
    /// Its record changed in another way.
    Edited,
    /// Its `billed_from` has changed. One transition may move it twice, so the record does not tell from what to what.
    BillMoved {
        old: Option<Time>,
        new: Time,
    },
    /// Its instance has gone, and was billed until then.
    InstanceGone(Time),
    CreateFailed(Name),
    /// The cloud could not start it, or is taking it back, so others like it would fare no better.
    Refused(Refusal),
    /// It is spot, and the cloud has taken it back or is about to.
    Evicted,
    /// It has done no useful work, and this is what became of it.
    FailedTrial(FailureKind, String),
    /// It has finished its first job.
    PassedTrial,
    /// It had failed, and is well again.
    Recovered,
    /// Its record has more on why it failed.
    FailureExplained,
    NeedsCloudListing(Time),
    NeedsNodeListing,
    /// The cloud says that it does not run, and the cluster has not noticed yet.
    NeedsPing,
}

/// What a listing of the cluster showed of one node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sighting {
    pub has_joined: bool,
    pub has_recovered: bool,
    /// Jobs may have started on it, or it has gone down.
    pub has_less_room: bool,
}

pub(crate) struct Transition<'a> {
    node: &'a mut Node,
    now: Time,
    settings: &'a Settings,
    pub notices: Vec<Notice>,
}

impl<'a> Transition<'a> {
    pub fn new(node: &'a mut Node, now: Time, settings: &'a Settings) -> Self {
        Self { node, now, settings, notices: Vec::new() }
    }

    fn enter(&mut self, life: Life, reason: impl ToString) {
        (self.node.life, self.node.record.state) = (life, life.state());
        self.notices.push(Notice::Entered(reason.to_string()));
    }

    fn enter_service(&mut self, is_draining: bool, reason: &str) {
        self.enter(Life::InService { is_draining, task: None, outage: self.node.outage() }, reason);
    }

    fn cloud(&self) -> &'a CloudSettings {
        &self.settings.clouds[self.node.cloud]
    }

    fn back_off(&mut self, retry_after: Option<Duration>) {
        self.node.backoff.fail(self.now, FIRST_RETRY, self.settings.polling.max_backoff);
        self.node.backoff.obey(self.now, retry_after);
    }

    fn bill_from(&mut self, from: Time) {
        let new = from.max(self.now - SPEND_KEPT);
        let old = self.node.record.billed_from.replace(new);
        self.notices.push(Notice::BillMoved { old, new });
    }

    /// Announces a node that is new to the ledger.
    pub fn introduce(&mut self, reason: impl ToString) {
        self.enter(self.node.life, reason);
    }

    // What a plan, an operator or a reload asks for.

    pub fn set_reason(&mut self, reason: NodeReason) {
        self.node.reason = reason;
    }

    /// A withdrawn create is wanted again, unless the new plan withdraws it too.
    pub fn renew_request(&mut self) {
        if let Life::Requested(request) = &mut self.node.life {
            request.withdrawn = false;
        }
    }

    /// Returns when to plan again, if the action has to wait for a back-off.
    pub fn act(&mut self, action: Action, reason: &NodeReason) -> Time {
        match (action, self.node.progress(), self.node.life) {
            (Action::Withdraw, ..) => self.withdraw(reason),
            // The next plan comes with the answer, and says it again.
            (_, Some(Progress::InFlight), _) | (_, _, Life::Requested(_)) => {}
            (Action::Destroy, ..) if self.now < self.node.backoff.until => return self.node.backoff.until,
            // It is paid for meanwhile in any case, and this way a job can still have it.
            (Action::Destroy, ..) if *reason == NodeReason::Idle && self.now < self.node.in_cluster.releasable_at => {
                return self.node.in_cluster.releasable_at;
            }
            // An open may have undone what the last listing showed.
            (Action::Destroy, _, Life::InService { task: Some(Task { verb: Verb::Open, progress }), .. })
                if progress != Progress::Due && self.node.record.order != Some(Order::Destroy) => {}
            (Action::Destroy, ..) => self.begin_teardown(reason),
            // Waiting for the listing that follows an answer keeps a change of mind from becoming a loop.
            (_, Some(Progress::Answered(_)), _) => {}
            (Action::Open | Action::Drain, _, Life::InService { is_draining, outage, .. }) => {
                let drains = action == Action::Drain;
                let task = Some(Task::due(if drains { Verb::Drain } else { Verb::Open }));
                self.node.life = Life::InService { is_draining: drains, task, outage };
                if drains != is_draining {
                    self.enter(self.node.life, reason);
                }
            }
            (Action::Open | Action::Drain, ..) => {}
        }
        Time::NEVER
    }

    /// Ends a request if nothing can have come of it, and else only stops sending it.
    pub fn withdraw(&mut self, reason: impl ToString) {
        let Life::Requested(request) = &mut self.node.life else { return };
        request.withdrawn = self.node.in_cluster.state.is_none();
        if request.unknown_attempts == 0 && request.progress != Progress::InFlight {
            self.enter(Life::Failed, reason);
        }
    }

    fn begin_teardown(&mut self, reason: &NodeReason) {
        let (stage, is_forced) = (self.node.stage(), self.node.record.order == Some(Order::Destroy));
        match reason {
            NodeReason::NeverJoined | NodeReason::Stopped => self.fail_to_serve(),
            NodeReason::Idle | NodeReason::MakesRoom { .. } => self.report_unused(),
            _ => {}
        }
        // The scheduler would refuse to release it.
        let is_pinned = self.node.in_cluster.pinned_since.is_some()
            && matches!(reason, NodeReason::Overstayed | NodeReason::Ordered | NodeReason::WindDown { .. })
            && !self.node.in_cluster.is_protected;
        let record = &mut self.node.record;
        record.lost = is_forced || is_pinned || !matches!(stage, Stage::Closed | Stage::Faulty);
        record.billed_until = self.now;
        let first_step = match (&record.failure, record.lost) {
            (Some(_), _) if !is_forced => Verb::Inspect,
            (_, true) => Verb::Destroy,
            (_, false) => Verb::Release,
        };
        self.enter(Life::Destroying(Task::due(first_step)), reason);
    }

    /// In place of its teardown.
    pub fn hold_failed(&mut self) {
        self.fail_to_serve();
        self.order(Some(Order::Hold), false);
    }

    pub fn order(&mut self, order: Option<Order>, evicts: bool) {
        (self.node.record.order, self.node.record.evicts) = (order, evicts);
        if order == Some(Order::Destroy) && !matches!(self.node.life, Life::Destroying(_)) {
            self.node.backoff = Backoff::default();
        }
        self.notices.push(Notice::Edited);
    }

    pub fn follow_reload(&mut self) {
        let node = &mut *self.node;
        (node.size, node.partition) = self.settings.place_node(node.cloud, &node.record);
        node.is_misplaced = super::is_misplaced(&node.record, node.size, self.settings);
        node.zone = self.settings.find_zone(node.cloud, node.record.zone.as_ref());
    }

    // Calls and their answers.

    pub fn advance(&mut self, progress: Progress) {
        match &mut self.node.life {
            Life::Requested(request) => request.progress = progress,
            Life::InService { task: Some(task), .. } | Life::Destroying(task) => task.progress = progress,
            _ => {}
        }
    }

    pub fn on_accepted(&mut self, instance: Name, reason: &str) {
        let Some(request) = self.node.request() else { return };
        // An attempt that was not answered may be the one that made it. The first listing tells.
        self.bill_from(if request.unknown_attempts == 0 { self.now } else { self.node.record.created });
        (self.node.record.instance, self.node.backoff, self.node.accepted) =
            (Some(instance), Backoff::default(), self.now);
        if self.node.in_cluster.state.is_some() {
            self.notices.push(Notice::NeedsNodeListing);
        }
        self.enter(Life::Booting { since: self.now, is_extended: false }, reason);
    }

    pub fn on_refused(&mut self, reason: impl ToString) {
        match &mut self.node.life {
            // The instance of an earlier attempt may be the very thing that used up the quota.
            Life::Requested(request) if request.unknown_attempts > 0 => {
                (request.refused, request.progress) = (true, Progress::Answered(self.now));
            }
            Life::Requested(_) => self.enter(Life::Failed, reason),
            _ => {}
        }
    }

    pub fn on_create_unanswered(&mut self, error: Option<&DriverError>) {
        self.node.create_error = error.map(|error| error.message.as_str().into());
        let attempts = self.cloud().max_create_attempts;
        let Life::Requested(request) = &mut self.node.life else { return };
        request.unknown_attempts += 1;
        request.absences = 0;
        request.progress =
            if request.unknown_attempts < attempts { Progress::Due } else { Progress::Answered(self.now) };
        self.node.accepted = self.now;
        self.back_off(error.and_then(|error| error.retry_after));
    }

    /// It may take jobs as it joins, so it goes the safe way: drained first.
    pub fn roll_back(&mut self) {
        if !std::mem::replace(&mut self.node.record.rolled_back, true) && self.node.record.is_on_trial {
            let story = "was given back, because the cloud refused the other nodes of its job".to_owned();
            self.notices.push(Notice::FailedTrial(FailureKind::RolledBack, story));
        }
        self.node.record.is_on_trial = false;
        self.notices.push(Notice::Edited);
    }

    /// `None` if the call failed.
    pub fn on_release_answered(&mut self, is_released: Option<bool>) {
        match is_released {
            Some(true) => {
                (self.node.life, self.node.backoff) = (Life::Destroying(Task::due(Verb::Destroy)), Backoff::default());
                return;
            }
            Some(false) => self.enter_service(true, "the scheduler still has a use for it"),
            None => self.advance(Progress::Due),
        }
        self.back_off(None);
    }

    pub fn on_destroy_answered(&mut self, reply: &DriverResult<()>) {
        self.notices.push(Notice::NeedsCloudListing(self.now.just_after()));
        if let Err(error) = reply {
            self.advance(Progress::Due);
            return self.back_off(error.retry_after);
        }
        // After a restart, it may have gone long ago.
        if self.node.in_cloud.was_listed || !self.node.inherited {
            self.node.record.billed_until = self.now;
        }
        self.advance(Progress::Answered(self.now));
        self.node.backoff.fail(self.now, FIRST_REPEAT, self.settings.polling.max_backoff);
    }

    /// `console` is the end of its console log. It is `None` if the cloud has none, or was not asked.
    pub fn on_inspected(&mut self, console: Option<&str>) {
        let lines: Vec<&str> =
            console.unwrap_or_default().lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(CONSOLE_LINES)..].join(" | ");
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(CONSOLE_CHARACTERS))..];
        if let Some(failure) = self.node.record.failure.as_mut().filter(|_| !tail.is_empty()) {
            failure.push_str(&format!("; its console log ends: {tail}"));
            self.notices.extend([Notice::FailureExplained, Notice::Edited]);
        }
        self.node.life = Life::Destroying(Task::due(if self.node.record.lost { Verb::Destroy } else { Verb::Release }));
    }

    // What the cloud shows.

    pub fn on_listed(&mut self, instance: &Instance) {
        // A create under way may yet fail and be rolled back, so its answer has the last word.
        if self.node.progress() != Some(Progress::InFlight) && self.node.request().is_some() {
            self.on_accepted(instance.id.clone(), "the cloud lists it");
        }
        self.correct_bill(instance);
        let versions = self
            .cloud()
            .version_of(&self.node.record.size)
            .and_then(|now| Some((now, instance.tags.as_ref()?.get(VERSION_TAG)?)));
        let view = &mut self.node.in_cloud;
        (view.was_listed, view.look_up_at, view.disputed_since) = (true, None, None);
        view.failure = instance.failure.as_ref().map(|failure| failure.message.as_str().into());
        let is_halted = view.has_failed || matches!(instance.state, InstanceState::Stopped | InstanceState::Deleting);
        // It goes only if a later listing of the cluster agrees.
        if is_halted && view.halted_since.is_none() && !matches!(self.node.life, Life::Destroying(_)) {
            self.notices.push(Notice::NeedsNodeListing);
            if matches!(self.node.life, Life::InService { outage: None, .. }) {
                self.notices.push(Notice::NeedsPing);
            }
        }
        view.halted_since = is_halted.then(|| view.halted_since.unwrap_or(self.now));
        view.is_outdated = versions.is_some_and(|(current, own)| current != own);
        if is_halted {
            self.count_eviction();
        }
        instance.failure.iter().for_each(|why| self.on_failed_to_start(why));
        self.repeat_destroy_if_due();
    }

    /// It counts as a refusal of its size and zone. It will never join, so it goes without waiting for `boot_timeout`.
    pub fn on_failed_to_start(&mut self, why: &Refusal) {
        let Node { life, record, in_cloud, in_cluster, .. } = &mut *self.node;
        if !matches!(life, Life::Booting { .. }) || in_cluster.state.is_some() || in_cloud.has_failed {
            return;
        }
        (in_cloud.has_failed, in_cloud.halted_since) = (true, Some(self.now));
        self.notices.push(Notice::Refused(why.clone()));
        if record.order != Some(Order::Hold) && !self.settings.dry_run {
            (record.lost, record.billed_until) = (true, self.now);
            let reason = format_args!("the cloud could not start it: {}", why.message);
            self.enter(Life::Destroying(Task::due(Verb::Destroy)), reason);
        }
    }

    /// It is drained, and its jobs are requeued while they can still end in order. So their next node is bought now.
    pub fn on_eviction_notice(&mut self) {
        let is_news = matches!(self.node.life, Life::InService { .. }) && !self.node.in_cloud.is_being_evicted;
        if is_news && is_spot(self.node, self.settings) {
            (self.node.in_cloud.is_being_evicted, self.node.record.is_on_trial) = (true, false);
            self.notices
                .push(Notice::Refused(Refusal::new(RefusalKind::Capacity, "it has just evicted a node of this size")));
            self.order(self.node.record.order.filter(|&order| order == Order::Destroy).or(Some(Order::Drain)), true);
            self.enter(self.node.life, NodeReason::SpotEviction);
            self.count_eviction();
        }
    }

    /// An eviction may show as a notice, as a halt and as an absence. It counts once.
    fn count_eviction(&mut self) {
        let is_at_risk = is_spot(self.node, self.settings) && matches!(self.node.life, Life::InService { .. });
        if is_at_risk && !std::mem::replace(&mut self.node.in_cloud.is_eviction_counted, true) {
            self.notices.push(Notice::Evicted);
        }
    }

    /// The cloud knows best when an instance began. Only its first word counts: a restarted one gets a new time.
    fn correct_bill(&mut self, instance: &Instance) {
        let Node { record, in_cloud, inherited, .. } = &mut *self.node;
        if matches!(instance.state, InstanceState::Pending | InstanceState::Running) {
            record.billed_until = self.now;
        }
        let from = instance.created.min(self.now).max(record.created);
        let is_first_word = !in_cloud.was_listed && (!*inherited || !record.joined);
        if is_first_word && record.instance.is_some() && record.billed_from != Some(from) {
            self.bill_from(from);
            self.notices.push(Notice::Edited);
        }
    }

    /// A listing of its cloud, begun at `began`, lacks it.
    pub fn on_unlisted(&mut self, began: Time, is_cluster_known: bool) {
        let is_past_lag = began >= self.node.accepted + self.cloud().listing_lag;
        let is_absence = is_past_lag && self.node.awaits_listings(is_cluster_known);
        match &mut self.node.life {
            Life::Requested(request) => {
                request.absences += u32::from(is_absence);
                if is_absence && request.absences >= ABSENCES_TO_SETTLE {
                    self.give_up_request();
                }
            }
            _ if began > self.node.accepted && (self.node.in_cloud.was_listed || is_past_lag) => {
                let is_expected = matches!(self.node.life, Life::Destroying(_));
                let delay = if is_expected { Duration::ZERO } else { LOOK_UP_DELAY.min(self.cloud().listing_lag) };
                self.node.in_cloud.look_up_at.get_or_insert(self.now + delay);
            }
            _ => self.repeat_destroy_if_due(),
        }
    }

    fn give_up_request(&mut self) {
        const REASON: &str = "its create was never answered, and the cloud does not list it";
        if self.node.in_cluster.state.is_some() {
            return self.confirm_gone();
        }
        if self.node.request().is_some_and(|request| !request.withdrawn && !request.refused) {
            self.notices.push(Notice::CreateFailed(self.node.create_error.clone().unwrap_or(REASON.into())));
        }
        self.enter(Life::Failed, REASON);
    }

    pub fn on_looked_up(&mut self, is_found: bool, is_cluster_known: bool) {
        self.node.in_cloud.look_up_at = None;
        let is_shown_dead = is_cluster_known && (self.node.outage().is_some() || self.node.in_cluster.is_silent);
        let may_work = matches!(self.node.life, Life::InService { .. }) && !is_shown_dead;
        if is_found {
            self.node.in_cloud.disputed_since = None;
            self.repeat_destroy_if_due();
        } else if may_work {
            if self.node.in_cloud.disputed_since.is_none() {
                self.notices.push(Notice::NeedsPing);
            }
            // The wait between listings grows with the dispute.
            let since = *self.node.in_cloud.disputed_since.get_or_insert(self.now);
            self.notices.push(Notice::NeedsCloudListing(self.now + (self.now - since).max(LOOK_UP_DELAY)));
        } else {
            self.confirm_gone();
        }
    }

    fn repeat_destroy_if_due(&mut self) {
        if matches!(self.node.life, Life::Destroying(Task { verb: Verb::Destroy, progress: Progress::Answered(_) }))
            && self.now >= self.node.backoff.until
        {
            self.advance(Progress::Due);
        }
    }

    fn confirm_gone(&mut self) {
        if let Life::Destroying(_) = self.node.life {
            self.notices.push(Notice::InstanceGone(self.node.record.billed_until));
            let reason = self.node.record.failure.as_ref().map(|failure| format!("it was destroyed. It {failure}"));
            return self.enter(Life::Gone, reason.as_deref().unwrap_or("it was destroyed"));
        }
        // Spot instances are meant to vanish, so it was no failure if this one seemed to go down first.
        if is_spot(self.node, self.settings) {
            self.notices.push(Notice::Recovered);
            self.count_eviction();
        } else if self.node.request().is_none() {
            self.fail("vanished from the cloud");
        }
        // Nobody knows when it vanished, so it is billed until now.
        self.notices.push(Notice::InstanceGone(self.now));
        self.node.record.lost = true;
        self.enter(Life::Gone, "it vanished from the cloud");
    }

    // What the cluster shows.

    /// `listed` is `None` if the listing, begun at `began`, lacks it.
    pub fn on_cluster_listing(&mut self, listed: Option<&ClusterNode>, began: Time) -> Sighting {
        self.node.in_cluster.state = listed.map(|listed| listed.state);
        if listed.is_some_and(|listed| listed.reason.as_ref().is_some_and(|why| why.ends_with(EVICTION_NOTICE))) {
            self.on_eviction_notice();
        }
        // A node that drained itself looks like a person's hold, and no hold can keep it.
        if self.node.in_cloud.is_being_evicted && self.node.in_cluster.state == Some(ClusterNodeState::Held) {
            self.node.in_cluster.state = Some(ClusterNodeState::Drained);
        }
        self.node.in_cluster.as_of = began;
        let release_delay = listed.map(|listed| listed.release_delay).filter(|delay| !delay.is_zero());
        self.node.in_cluster.releasable_at = release_delay.map_or(Time::default(), |delay| began + delay);
        self.node.in_cluster.is_silent = listed.is_some_and(|listed| listed.is_silent);
        self.node.in_cluster.reason = listed.and_then(|listed| listed.reason.clone());
        self.node.in_cluster.jobs_have_ended = listed.is_some_and(|listed| listed.jobs_have_ended);
        let jobs = listed.map_or(0, |listed| listed.jobs);
        let alive = listed.filter(|listed| listed.state != ClusterNodeState::Down);
        let has_joined = matches!(self.node.life, Life::Booting { .. }) && (alive.is_some() || jobs > 0);
        match (self.node.life, alive) {
            _ if has_joined => self.join(),
            (Life::InService { .. }, _) => self.confirm_open_or_drain(began),
            // The scheduler may yet refuse to release it, and then its room counts again.
            (Life::Destroying(task), Some(alive)) => self.spare_if_in_use(task, alive),
            _ => return Sighting::default(),
        }
        let was_down = self.node.outage().is_some();
        match alive {
            Some(alive) => Sighting { has_joined, has_recovered: was_down, has_less_room: self.update_load(alive) },
            None => {
                self.note_outage(jobs);
                Sighting { has_joined, has_recovered: false, has_less_room: !was_down }
            }
        }
    }

    fn join(&mut self) {
        (self.node.record.joined, self.node.in_cluster.idle_since) = (true, self.now);
        // Only an instance that has been listed can be seen to go within `listing_lag`.
        if !self.node.in_cloud.was_listed && self.now < self.node.accepted + self.cloud().listing_lag {
            self.notices.push(Notice::NeedsCloudListing(self.now));
        }
        self.enter_service(false, "it has joined the cluster");
    }

    /// The listing of the nodes lacks it, but that of the queue does not.
    pub fn join_by_queue(&mut self) {
        self.node.record.joined = true;
        self.enter_service(false, "the queue shows jobs running on it");
    }

    /// A listing begun after an open or a drain was answered is the truth. If it did not take, the planner asks again.
    fn confirm_open_or_drain(&mut self, began: Time) {
        let listed = self.node.in_cluster.state;
        let Life::InService { is_draining, task, .. } = &mut self.node.life else { return };
        match *task {
            Some(Task { verb, progress: Progress::Answered(at) }) if began > at => {
                *task = None;
                let asked = if verb == Verb::Open { ClusterNodeState::Open } else { ClusterNodeState::Drained };
                return if listed == Some(asked) {
                    self.node.backoff = Backoff::default()
                } else {
                    self.back_off(None)
                };
            }
            Some(Task { progress: Progress::Due, .. })
                if !matches!(listed, Some(ClusterNodeState::Open | ClusterNodeState::Drained)) =>
            {
                *task = None;
            }
            _ => {}
        }
        if *is_draining && task.is_none() && listed == Some(ClusterNodeState::Open) && self.node.backoff.failures == 0 {
            self.enter_service(false, "the cluster shows it open again");
        }
    }

    /// A node whose destroy has not got through, and that turns out to be in use or held, goes back into service.
    fn spare_if_in_use(&mut self, task: Task, listed: &ClusterNode) {
        let state = self.node.in_cluster.state;
        let may_work = (listed.jobs > 0 && !listed.jobs_have_ended) || state == Some(ClusterNodeState::Open);
        let is_in_use =
            state == Some(ClusterNodeState::Held) || (may_work && self.node.in_cloud.halted_since.is_none());
        let can_be_spared = task.progress == Progress::Due || task.verb != Verb::Destroy;
        let record = &mut self.node.record;
        if is_in_use && can_be_spared && record.order != Some(Order::Destroy) {
            (record.joined, record.lost) = (true, false);
            self.enter_service(false, "it is in use after all, so it is not destroyed");
        }
    }

    /// Returns whether it has less room than before.
    fn update_load(&mut self, listed: &ClusterNode) -> bool {
        let was_down = matches!(&mut self.node.life, Life::InService { outage: Some(_), .. });
        self.set_outage(None);
        self.follow_trial(listed);
        let view = &mut self.node.in_cluster;
        let has_less_room = listed.jobs > view.jobs || (listed.jobs > 0 && !listed.free.holds(view.free));
        if view.jobs > 0 || was_down {
            view.idle_since = self.now;
        }
        view.idle_listings = if listed.jobs == 0 { view.idle_listings.saturating_add(1) } else { 0 };
        (view.jobs, view.free, view.named) = (listed.jobs, listed.free, listed.named);
        view.allocatable = listed.allocatable;
        let is_pinned = if listed.jobs == 0 { listed.named } else { listed.jobs_have_ended };
        (view.pinned_since, view.is_protected) =
            (is_pinned.then(|| view.pinned_since.unwrap_or(self.now)), listed.is_protected);
        view.features.clone_from(&listed.features);
        has_less_room
    }

    fn note_outage(&mut self, jobs: u32) {
        // Nobody saw what a node did while no daemon ran.
        let was_unwatched = self.node.inherited && self.node.trial.joined.is_none();
        if self.node.record.down.is_none() {
            self.node.record.down = Some(Down { began: self.now, had_work: self.node.jobs() > 0 || was_unwatched });
            self.notices.push(Notice::Edited);
        }
        if self.node.outage().is_none() {
            self.set_outage(Some(Outage { since: self.now, seen: self.now, with_others: false, is_suspect: false }));
            self.notices.push(Notice::NeedsCloudListing(self.now));
        }
        if jobs > 0 {
            self.note_work_while_down();
        }
        self.fail(if self.node.in_cluster.state.is_some() { "went down" } else { "vanished from the cluster" });
        let view = &mut self.node.in_cluster;
        if view.jobs > 0 {
            view.idle_since = self.now;
        }
        (view.jobs, view.idle_listings, view.pinned_since) = (jobs, 0, None);
    }

    pub fn note_work_while_down(&mut self) {
        if let Some(down) = self.node.record.down.as_mut().filter(|down| !down.had_work) {
            down.had_work = true;
            self.notices.push(Notice::Edited);
        }
    }

    pub fn set_outage(&mut self, new: Option<Outage>) {
        if let Life::InService { outage, .. } = &mut self.node.life {
            *outage = new;
        }
    }

    /// Counts `boot_timeout` or `down_timeout` afresh.
    pub fn restart_deadline(&mut self) {
        match &mut self.node.life {
            Life::InService { outage: Some(outage), .. } => outage.since = self.now,
            Life::Booting { since, .. } => *since = self.now.max(*since),
            _ => {}
        }
    }

    /// Only the first extension counts.
    pub fn extend_boot_deadline(&mut self, by: Duration) {
        if let Life::Booting { since, is_extended: false } = self.node.life {
            self.node.life = Life::Booting { since: since + by, is_extended: true };
        }
    }

    // Its trial, which lasts until it has finished a job, and its failures.

    /// `listed` is not down.
    fn follow_trial(&mut self, listed: &ClusterNode) {
        let (had, has) = (self.node.in_cluster.jobs, listed.jobs);
        let trial = &mut self.node.trial;
        trial.joined.get_or_insert(self.now);
        (trial.has_had_job, trial.has_new_job) =
            (trial.has_had_job || has > 0, has > 0 && (trial.has_new_job || has > had));
        if self.node.record.down.take().is_some() {
            self.notices.push(Notice::Edited);
        }
        match listed.state {
            _ if matches!(self.node.life, Life::Destroying(_)) => {}
            ClusterNodeState::Faulty => self.fail("was taken out of service by the scheduler"),
            // A health check's hold cannot be told from a person's.
            ClusterNodeState::Held if self.node.record.is_on_trial && !self.node.trial.has_had_job => {
                self.fail("was closed in the scheduler before it ran a job");
            }
            _ if self.node.record.failure.take().is_some() => self.notices.extend([Notice::Recovered, Notice::Edited]),
            _ if has < had && std::mem::take(&mut self.node.record.is_on_trial) => {
                self.notices.extend([Notice::PassedTrial, Notice::Edited]);
            }
            _ => {}
        }
    }

    pub fn note_jobs(&mut self, jobs: Vec<JobTag>) {
        (self.node.trial.jobs, self.node.trial.has_new_job) = (jobs, false);
    }

    pub fn note_job_length(&mut self, length: Duration) {
        self.node.record.longest_job = length.max(self.node.record.longest_job);
        self.notices.push(Notice::Edited);
    }

    /// It is idle and has never had a job. That is a failure if the job that it was bought for still waits.
    pub fn report_unused(&mut self) {
        if let Some(job) = self.node.record.bought_for.as_ref().filter(|_| self.node.is_untried()) {
            let story = format!("joined the cluster for job {}, which did not use it and went on waiting", job.id);
            self.notices.push(Notice::FailedTrial(FailureKind::Unused, story));
            self.node.trial.was_reported_unused = true;
        }
    }

    fn fail_to_serve(&mut self) {
        self.fail(if self.node.in_cloud.halted_since.is_some() {
            "was stopped in the cloud"
        } else {
            "never joined the cluster"
        });
    }

    /// Only the first failure is told, until it has recovered.
    fn fail(&mut self, what: &str) {
        let Node { record, trial, in_cluster, in_cloud, .. } = &mut *self.node;
        if record.failure.is_some() {
            return;
        }
        let job = trial.jobs.first().filter(|_| record.is_on_trial).map(|job| format!(" while it ran job {}", job.id));
        let words = [("scheduler", &in_cluster.reason), ("cloud", &in_cloud.failure)];
        let words = words.into_iter().filter_map(|(who, words)| Some(format!("; the {who} says: {}", words.as_ref()?)));
        let story: String = std::iter::once(what.to_owned()).chain(job).chain(words).collect();
        if record.is_on_trial {
            let after = trial.joined.map_or(Duration::ZERO, |joined| self.now - joined);
            let kind = if record.joined { FailureKind::Broke { after } } else { FailureKind::NeverJoined };
            self.notices.push(Notice::FailedTrial(kind, story.clone()));
        }
        record.failure = Some(story);
        self.notices.push(Notice::Edited);
    }
}
