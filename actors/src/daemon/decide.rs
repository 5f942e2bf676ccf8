//! Asks the planner, has the plan checked, and enters it in the ledger.

use nodetide_planner::{Action, NodeReason, Pause, Plan, Site, Time, Verdict, World, check};

use super::Daemon;
use super::members::Agreement;
use crate::ledger::{Progress, Verb};
use crate::{Mode, NodeState, Phase, printable};

impl Daemon {
    pub(super) fn decide(&mut self) {
        let now = self.now;
        self.is_plan_fresh = false;
        if let Some(until) = self.agreement.holds_passes_until().filter(|&until| now < until) {
            return self.wake_at(until);
        }
        if self.phase == Phase::Starting && self.has_first_picture() {
            self.phase = Phase::Running;
        }
        let Some(mut plan) = self.make_plan() else { return };
        self.wake_at(plan.revisit);
        self.relist = plan.relist;
        if self.settings.dry_run {
            self.report_dry_run(&plan);
        }
        for (index, verdict) in std::mem::take(&mut plan.verdicts).into_iter().enumerate() {
            self.apply(index, verdict);
        }
        if !self.settings.dry_run {
            self.reserve(&plan);
        }
        self.ledger.sweep();
        (self.last_plan, self.is_plan_fresh) = (Some(plan), true);
    }

    /// Every source has been tried, and the queue and the nodes agree unless one of them cannot be had.
    fn has_first_picture(&self) -> bool {
        let cluster = [&self.feeds.queue.post, &self.feeds.nodes.post];
        self.feeds.posts().all(|post| post.has_been_tried(self.now))
            && (self.agreement == Agreement::Reached
                || cluster.iter().any(|post| post.has_failed() || post.is_unknown(self.now)))
    }

    fn make_plan(&mut self) -> Option<Plan> {
        let now = self.now;
        let are_nodes_unknown = self.feeds.nodes.is_unknown(now);
        self.take_capacities();
        self.ledger.derive_stages();
        let limits = self.ration();
        self.planner.set_limits(limits);
        let (bars, bars_end) = self.supply.bars(&self.settings.rules, &self.ledger.nodes, now);
        self.wake_at(bars_end);
        let stale_clouds: Vec<usize> =
            (0..self.clouds.len()).filter(|&cloud| self.feeds.clouds[cloud].is_unknown(now)).collect();
        let full_zones = self.supply.full_zones(now);
        let full_sites: Vec<Site> = full_zones
            .filter_map(|(cloud, zone)| Some(Site { cloud, zone: Some(self.find_zone(cloud, Some(zone))?) }))
            .collect();
        let pause = self.pause();
        let world = World {
            now,
            nodes: &self.ledger.nodes,
            foreign: &self.foreign,
            nodes_listed: self.feeds.nodes.began.filter(|_| !are_nodes_unknown),
            queue_is_stale: self.feeds.queue.is_unknown(now),
            stale_clouds: &stale_clouds,
            bars: &bars,
            pause,
            wind_down: (self.outlets.recorder.memo.mode == Mode::Down).then_some(Pause::Down),
            has_zones: self.settings.clouds.iter().any(|cloud| cloud.zones.len() > 1),
            full_sites: &full_sites,
        };
        let mut plan = self.planner.plan(&world);
        self.rejection = check(self.planner.rules(), &world, &plan).err().map(|violation| violation.to_string());
        if self.settings.oversight.budget.is_some() {
            let may_buy = world.why_not_buy().is_none();
            self.blame_budget(&mut plan, may_buy);
        }
        self.rejection.is_none().then_some(plan)
    }

    fn take_capacities(&mut self) {
        let capacities = self.drivers.cluster.capacities();
        if capacities != self.capacities {
            let mut rules = self.settings.rules.clone();
            if let Some(capacities) = capacities.as_ref().filter(|capacities| capacities.len() == rules.sizes.len()) {
                rules.sizes.iter_mut().zip(capacities.iter()).for_each(|(size, capacity)| size.capacity = *capacity);
            }
            self.planner.set_rules(rules);
            self.capacities = capacities;
        }
    }

    fn pause(&mut self) -> Option<Pause> {
        let now = self.now;
        if let Some(lag_ends) = self.lag_ends {
            let mut behind = self
                .feeds
                .clouds
                .iter_mut()
                .filter(|cloud| !cloud.is_unknown(now) && cloud.began < Some(lag_ends))
                .peekable();
            self.lag_ends = behind.peek().map(|_| lag_ends).or((now < lag_ends).then_some(lag_ends));
            behind.for_each(|cloud| cloud.want_at(lag_ends));
        }
        let may_hide_strays = self.has_strays && self.feeds.clouds.iter().any(|cloud| cloud.is_unknown(now));
        let is_disagreed = match self.agreement {
            Agreement::Reached => false,
            Agreement::AwaitsNodes(_) => true,
            Agreement::AwaitsQueue(_) => !self.feeds.queue.is_unknown(now),
        };
        if self.outlets.recorder.memo.mode == Mode::Paused {
            Some(Pause::Operator)
        } else if self.outlets.recorder.failure().is_some() {
            Some(Pause::JournalFailing)
        } else if (self.lag_ends.is_some() || may_hide_strays) && !self.settings.dry_run {
            Some(Pause::JournalLost)
        } else {
            (is_disagreed || self.phase == Phase::Starting).then_some(Pause::Listing)
        }
    }

    fn apply(&mut self, index: usize, Verdict { action, reason }: Verdict) {
        let entry = &mut self.ledger.entries[index];
        let reason = match reason {
            NodeReason::Ordered if entry.order.is_none() => NodeReason::WindDown { pause: Pause::Budget },
            reason => reason,
        };
        if entry.state == NodeState::Requested && !self.feeds.nodes.is_unknown(self.now) {
            entry.request.withdrawn = false;
        }
        match action.filter(|_| self.phase == Phase::Running && !self.settings.dry_run) {
            None => {}
            Some(Action::Withdraw) => self.withdraw(index, &reason),
            // The next pass comes with the answer, and says it again.
            Some(_) if entry.is_in_flight() => {}
            // Or with the listing that follows it. So no change of mind can open and drain a node in a loop.
            Some(Action::Open | Action::Drain) if matches!(entry.progress(), Some(Progress::Answered(_))) => {}
            Some(Action::Destroy) if self.now < entry.backoff.until => {
                let until: Time = entry.backoff.until;
                self.wake_at(until);
            }
            Some(Action::Destroy) => self.begin_teardown(index, &reason),
            Some(action @ (Action::Open | Action::Drain)) => {
                let (verb, state) = match action {
                    Action::Open => (Verb::Open, NodeState::Ready),
                    _ => (Verb::Drain, NodeState::Draining),
                };
                entry.ask(verb);
                if entry.state != state {
                    self.enter(index, state, &reason);
                }
            }
        }
        self.ledger.entries[index].reason = reason;
    }

    /// Logs each thing that it would do, when it first would.
    fn report_dry_run(&mut self, plan: &Plan) {
        let mut counts = std::collections::BTreeMap::new();
        for create in &plan.creates {
            counts.entry(create.size).or_insert((0, &create.reason)).0 += 1;
        }
        let buys = counts.into_iter().map(|(size, (count, reason))| {
            let size = &self.settings.rules.sizes[size];
            format!("would buy {count} x {} at {} an hour each: {reason}", size.name, size.price)
        });
        let changes =
            self.ledger.nodes.iter().zip(&plan.verdicts).filter_map(|(node, verdict)| {
                Some(format!("would {} {}: {}", verdict.action?, node.name, verdict.reason))
            });
        let report = buys.chain(changes).collect();
        let before = std::mem::replace(&mut self.dry_run_report, report);
        for line in self.dry_run_report.difference(&before) {
            tracing::info!("dry run: {}", printable(line));
        }
    }
}
