//! Asks the planner, has the plan checked, and enters it in the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use nodetide_planner::{
    Action, ForeignNode, JobReason, Learnt, Node as PlannedNode, NodeReason, Pause, Plan, Planner, Queue, Resources,
    Time, Verdict, World, check,
};

use crate::budget::{Allowance, BudgetGuard, TeamBudgets, Workload};
use crate::node::NodeId;
use crate::state::State;
use crate::{Cluster, EventKind, Mode, Phase, Settings, Spending, admission, batches, brakes, spot};

/// The journal's key for what the planner has learnt, and how often that is stored while the queue changes.
pub(crate) const LEARNT_KEY: &str = "learnt";
const LEARNT_PERIOD: Duration = Duration::from_mins(5);
pub(crate) const LEARNT_BY_CLUSTER_KEY: &str = "learnt_by_cluster";
/// Thousands of kinds of job come to megabytes, which are stored more rarely.
const LEARNT_PERIOD_PER_BYTE: Duration = Duration::from_millis(3);
/// What was learnt at a time further ahead than this is dropped: the clock has been set back, and it would not fade.
const TOLERATED_CLOCK_STEP: Duration = Duration::from_hours(1);

pub(crate) struct Planning {
    pub planner: Planner,
    /// When what it has learnt may next be stored, and the queue when it last was.
    stored: (Time, Weak<Queue>),
    pub budget: BudgetGuard,
    pub teams: TeamBudgets,
    workload: Workload,
    /// The cluster's word on what the sizes offer, as the planner has it.
    capacities: Option<Arc<[Resources]>>,
    /// The settings have spot prices that the planner has not been given.
    pub has_new_prices: bool,
    pub last_plan: Option<Plan>,
    /// It was made in the last round, so it stands behind every create that is due.
    pub is_plan_fresh: bool,
    /// Why the checker refused the last plan.
    pub rejection: Option<String>,
    /// For batch ids.
    random: fastrand::Rng,
    /// All that a dry run would do now, and the part of it that has not been reported.
    dry_run: BTreeSet<String>,
    pub dry_run_news: Vec<String>,
}

impl Planning {
    pub fn new(settings: &Settings, learnt: Option<Learnt>, seed: u64, now: Time) -> Self {
        let learnt = learnt.filter(|learnt| learnt.at <= now + TOLERATED_CLOCK_STEP).unwrap_or_default();
        Self {
            planner: Planner::restore(settings.rules.clone(), learnt),
            stored: (now + LEARNT_PERIOD, Weak::new()),
            budget: BudgetGuard::default(),
            teams: TeamBudgets::default(),
            workload: Workload::default(),
            capacities: None,
            has_new_prices: false,
            last_plan: None,
            is_plan_fresh: false,
            rejection: None,
            random: fastrand::Rng::with_seed(seed),
            dry_run: BTreeSet::new(),
            dry_run_news: Vec::new(),
        }
    }

    pub fn reload(&mut self, settings: &Settings) {
        self.planner.set_rules(settings.rules.clone());
        (self.capacities, self.budget, self.teams, self.workload) = Default::default();
        // Readers keep its reasons until the next plan, but its purchases name the old sizes.
        if let Some(plan) = &mut self.last_plan {
            (plan.creates, plan.places) = Default::default();
        }
    }

    pub fn follow_capacities(&mut self, state: &mut State, cluster: &dyn Cluster) {
        let capacities = cluster.capacities();
        let are_new = capacities != self.capacities;
        if let Some(learnt) = are_new.then(|| cluster.learnt()).flatten() {
            state.recorder.store(LEARNT_BY_CLUSTER_KEY, &learnt);
        }
        if std::mem::take(&mut self.has_new_prices) || are_new {
            let mut rules = state.settings.rules.clone();
            if let Some(capacities) = capacities.as_ref().filter(|capacities| capacities.len() == rules.sizes.len()) {
                rules.sizes.iter_mut().zip(capacities.iter()).for_each(|(size, capacity)| size.capacity = *capacity);
            }
            self.planner.set_rules(rules);
            self.capacities = capacities;
        }
    }

    pub fn store_learnt(&mut self, state: &mut State) {
        let bytes = match state.recorder.keeps_history() {
            true => state.recorder.store(LEARNT_KEY, &self.planner.learnt(state.now)),
            false => 0,
        };
        let period = LEARNT_PERIOD.max(LEARNT_PERIOD_PER_BYTE * bytes as u32);
        self.stored = (state.now + period, Arc::downgrade(self.planner.queue()));
    }

    pub fn spending(&self, state: &State) -> Spending {
        self.budget.spending(state, &self.planner)
    }

    pub fn is_cap_binding(&self) -> bool {
        let is_blocked = |reason: &JobReason| matches!(reason, JobReason::Blocked { .. });
        self.last_plan.as_ref().is_some_and(|plan| plan.reasons.distinct().any(is_blocked))
    }

    /// The last plan waits for a listing of the nodes begun at or after this.
    pub fn relist(&self) -> Time {
        self.last_plan.as_ref().map_or(Time::NEVER, |plan| plan.relist)
    }

    pub fn decide(&mut self, state: &mut State, foreign: &[ForeignNode]) {
        self.is_plan_fresh = false;
        spot::report_evictions(state, &mut self.planner);
        if let Some(until) = state.sources.holds_plans_until().filter(|&until| state.now < until) {
            return state.wake_at(until);
        }
        if state.phase == Phase::Starting && state.sources.has_first_picture(state.now) {
            state.phase = Phase::Running;
        }
        if state.now >= self.stored.0 && self.stored.1.as_ptr() != Arc::as_ptr(self.planner.queue()) {
            self.store_learnt(state);
        }
        brakes::review(
            state,
            &self.planner,
            &self.last_plan.as_mut().map(|plan| std::mem::take(&mut plan.ignored)).unwrap_or_default(),
        );
        self.workload.update(state, &self.planner);
        let allowance = self.budget.apply(state, &self.workload);
        self.teams.apply(state, &self.workload, &self.planner);
        let Some((ids, mut plan)) = self.make_plan(state, foreign, allowance) else { return };
        state.wake_at(plan.revisit);
        if state.settings.dry_run {
            self.report_dry_run(state, &ids, &plan);
        }
        for (id, verdict) in ids.into_iter().zip(std::mem::take(&mut plan.verdicts)) {
            apply(state, id, verdict);
        }
        if !state.settings.dry_run {
            let admitted = admission::admit(state, &mut self.budget, &mut self.teams, &plan);
            batches::request(state, &plan, admitted, &mut self.random);
        }
        (self.last_plan, self.is_plan_fresh) = (Some(plan), true);
    }

    fn describe(&self, state: &State, ids: &[NodeId]) -> Vec<PlannedNode> {
        let for_planner = |&id: &NodeId| {
            let node = &state.ledger[id];
            let mut planned = node.for_planner(&state.settings, state.now);
            planned.over_budget = self.budget.is_unfunded(id);
            planned.guarded_for_budget = self.budget.is_guarded(id) || self.teams.is_guarded(id, node.partition);
            planned.dismissed = planned.dismissed.or_else(|| self.teams.dismissal(id, node.partition));
            planned
        };
        ids.iter().map(for_planner).collect()
    }

    /// Returns it with the nodes that its verdicts are for.
    fn make_plan(
        &mut self,
        state: &mut State,
        foreign: &[ForeignNode],
        allowance: Allowance,
    ) -> Option<(Vec<NodeId>, Plan)> {
        let pause = pause(state);
        let (now, settings) = (state.now, &state.settings);
        let (mut bars, bars_end) = state.refusals.bars(&settings.rules, now);
        state.wake_at(bars_end);
        bars.extend(state.brakes.bars(&settings.rules, now).into_iter().chain(allowance.bars));
        bars.extend_from_slice(&self.teams.bars);
        bars.sort_by_key(|bar| bar.size);
        bars.dedup_by_key(|bar| bar.size);
        let mut withheld = state.brakes.withheld(&state.queue, now);
        withheld
            .extend(self.budget.too_dear().map(|job| (job.clone(), (0, JobReason::Paused { pause: Pause::Budget }))));
        let withheld = self.teams.withheld(withheld);
        let stale_clouds: Vec<usize> = (0..settings.clouds.len()).filter(|&cloud| !state.knows_cloud(cloud)).collect();
        let full_zones = state.refusals.full_zones(settings, now);
        // A budget may drain any node.
        let has_budget = settings.spend.budget.is_some() || !settings.spend.teams.is_empty();
        let (mut ids, full) = match has_budget {
            true => (state.ledger.select(|_| true), &[][..]),
            false => (state.ledger.activity().not_full().collect(), state.ledger.activity().full()),
        };
        let nodes = self.describe(state, &ids);
        let every_node;
        let mut world = World {
            now,
            nodes: &nodes,
            full,
            foreign,
            nodes_listed: state.sources.nodes.began.filter(|_| state.knows_nodes()),
            queue_is_stale: !state.knows_queue(),
            stale_clouds: &stale_clouds,
            bars: &bars,
            forbids_spares: self.teams.forbids_spares,
            warm: &state.timetable.warm(),
            pause,
            wind_down: (state.recorder.pool.mode == Mode::Down).then_some(Pause::Down),
            full_zones: &full_zones,
            budget_price: allowance.price,
            partition_budget_prices: &self.teams.prices,
            thrifty_accounts: &self.teams.accounts.thrifty,
            withheld: Some(&withheld),
        };
        if !full.is_empty() && self.planner.needs_every_node(&world) {
            ids = state.ledger.select(|_| true);
            every_node = self.describe(state, &ids);
            (world.nodes, world.full) = (&every_node, &[]);
        }
        let plan = self.planner.plan(&world);
        self.rejection = check(self.planner.rules(), &world, &plan).err().map(|violation| violation.to_string());
        self.budget.note_plan(state, &plan);
        self.rejection.is_none().then_some((ids, plan))
    }

    /// Reports each thing that it would do, when it first would.
    fn report_dry_run(&mut self, state: &State, ids: &[NodeId], plan: &Plan) {
        let mut counts = BTreeMap::new();
        for create in &plan.creates {
            counts.entry(create.size).or_insert((0, &create.reason)).0 += 1;
        }
        let buys = counts.into_iter().map(|(size, (count, reason))| {
            let size = &state.settings.rules.sizes[size];
            format!("would buy {count} x {} at {} an hour each: {reason}", size.name, size.price)
        });
        let changes = ids.iter().zip(&plan.verdicts).filter_map(|(&id, verdict)| {
            Some(format!("would {} {}: {}", verdict.action?, state.ledger[id].name(), verdict.reason))
        });
        let before = std::mem::replace(&mut self.dry_run, buys.chain(changes).collect());
        self.dry_run_news.extend(self.dry_run.difference(&before).cloned());
    }
}

/// Why nothing may be bought now.
fn pause(state: &mut State) -> Option<Pause> {
    let may_miss_instances = state.sources.may_miss_instances(state.now);
    if state.recorder.pool.mode == Mode::Paused {
        Some(Pause::Operator)
    } else if state.recorder.failure().is_some() {
        Some(Pause::JournalFailing)
    } else if may_miss_instances && !state.settings.dry_run {
        Some(Pause::JournalLost)
    } else {
        (state.sources.is_out_of_sync(state.now) || state.phase == Phase::Starting).then_some(Pause::Listing)
    }
}

fn apply(state: &mut State, id: NodeId, Verdict { action, reason }: Verdict) {
    let reason = match reason {
        NodeReason::Ordered if state.ledger[id].in_cloud.is_being_evicted => NodeReason::SpotEviction,
        reason => reason,
    };
    let action = action.filter(|_| state.phase == Phase::Running && !state.settings.dry_run);
    if action == Some(Action::Destroy) && state.recorder.pool.keeps_next_failure && is_failure(&reason) {
        return keep_for_inspection(state, id, &reason);
    }
    let node = &state.ledger[id];
    if action.is_none() && node.reason == reason && node.request().is_none() {
        return;
    }
    let knows_nodes = state.knows_nodes();
    let retry = state.change(id, |node| {
        if knows_nodes {
            node.renew_request();
        }
        let retry = action.map_or(Time::NEVER, |action| node.act(action, &reason));
        node.set_reason(reason);
        retry
    });
    state.wake_at(retry);
}

fn is_failure(reason: &NodeReason) -> bool {
    matches!(reason, NodeReason::NeverJoined | NodeReason::Faulty | NodeReason::DownTooLong | NodeReason::Stopped)
}

fn keep_for_inspection(state: &mut State, id: NodeId, reason: &NodeReason) {
    state.recorder.pool.keeps_next_failure = false;
    state.change(id, |node| node.hold_failed());
    let subject = state.ledger[id].name().clone();
    let message = format!("node {subject} is kept to be looked at, and is billed until it is released: {reason}");
    state.announce(EventKind::Steered { subject, message });
    state.wake_at(state.now);
}
