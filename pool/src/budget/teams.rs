//! The budgets of accounts and of partitions. A partition's is kept as the pool's is, over its own nodes.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use nodetide_planner::{Bar, BarCause, JobReason, Money, Name, NodeReason, Planner, Queue, Size, Time};
use rustc_hash::FxHashMap;

use super::accounts::Accounts;
use super::purse::Purse;
use super::workload::Scope;
use super::{Allowance, BudgetGuard, Workload};
use crate::billing::Meter;
use crate::node::NodeId;
use crate::state::State;
use crate::{Calendar, Payer, Per, SpendBucket, TeamSpending};

/// While nodes are paid for, accounts are looked at this often even if nothing changes.
const REVIEW_GAP: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct TeamBudgets {
    /// By the place of the partition, each with its payer as reasons name it.
    guards: BTreeMap<usize, (Name, BudgetGuard)>,
    pub accounts: Accounts,
    /// The queue and the pool's size at the last review of the accounts, and until when that holds.
    reviewed: (Weak<Queue>, usize, Time),
    /// One for each budget, as of the last round.
    pub spending: Vec<TeamSpending>,
    pub bars: Vec<Bar>,
    /// As [`World::partition_budget_prices`](nodetide_planner::World::partition_budget_prices).
    pub prices: Vec<Money>,
    /// Some account is out of money.
    pub forbids_spares: bool,
}

impl TeamBudgets {
    /// Before each plan.
    pub fn apply(&mut self, state: &mut State, workload: &Workload, planner: &Planner) {
        if state.settings.spend.teams.is_empty() {
            return;
        }
        let period_ends = self.count_spent(state);
        self.bars.clear();
        for (place, &ends) in period_ends.iter().enumerate() {
            let team = &state.settings.spend.teams[place];
            let Payer::Partition(name) = &team.payer else { continue };
            let Some(partition) = state.settings.rules.find_partition(name) else { continue };
            let new = || {
                (
                    Name::from(team.payer.to_string()),
                    BudgetGuard { partition: Some(partition), ..BudgetGuard::default() },
                )
            };
            let (guard, budget) = (&mut self.guards.entry(partition).or_insert_with(new).1, team.budget);
            let spending = &mut self.spending[place];
            let Allowance { price, bars } = guard.keep_within(state, workload, budget, spending.spent, ends);
            self.prices.resize(state.settings.rules.partitions.len(), Money::UNLIMITED);
            self.prices[partition] = price.unwrap_or(Money::UNLIMITED);
            spending.committed = guard.committed(state, workload.scope(Some(partition)));
            spending.is_limiting =
                !guard.unfunded.is_empty() || !guard.too_dear.is_empty() || guard.bars_a_job(state, &bars);
            self.bars.extend(bars.into_iter().map(|bar| Bar { cause: BarCause::PartitionBudget, ..bar }));
        }
        let (queue, nodes, until) = &self.reviewed;
        let has_changed = queue.as_ptr() != Arc::as_ptr(&state.queue) || *nodes != state.ledger.len();
        if has_changed || self.accounts.has_news || state.now >= *until {
            self.review_accounts(state, planner, &period_ends);
        }
        state.wake_at(self.reviewed.2);
    }

    /// Returns when each budget's period ends, and the next.
    fn count_spent(&mut self, state: &State) -> Vec<[Time; 2]> {
        let spend = &state.settings.spend;
        let [of_day, of_week, of_month] = [Per::Day, Per::Week, Per::Month].map(|per| {
            let calendar = Calendar { per, time_zone: spend.calendar.time_zone.clone() };
            let period = calendar.period(state.now);
            (calendar.period(period.end).end, period)
        });
        let mut unbooked: FxHashMap<SpendBucket, Money> = FxHashMap::default();
        let owed = state.chargeback.owed(state.now);
        unbooked.extend(owed.map(|(account, owed)| (SpendBucket::Account(Some(account.clone())), owed)));
        for node in state.ledger.nodes().filter(|node| node.record.billed_from.is_some()) {
            if let Some(partition) = node.record.partition.clone() {
                let meter = Meter::of(node, &state.settings);
                let owed = meter.at(state.now) - meter.at(state.recorder.pool.booked_until);
                *unbooked.entry(SpendBucket::Partition(partition)).or_default() += owed;
            }
        }
        let mut period_ends = Vec::new();
        for (place, team) in spend.teams.iter().enumerate() {
            let (next_end, period) = match team.per {
                Per::Day => &of_day,
                Per::Week => &of_week,
                Per::Month => &of_month,
            };
            let bucket = match team.payer.clone() {
                Payer::Account(name) => SpendBucket::Account(Some(name)),
                Payer::Partition(name) => SpendBucket::Partition(name),
            };
            if place == self.spending.len() {
                self.spending.push(TeamSpending::new(team));
            }
            let spent = state.billing.booked_to(&bucket, period) + unbooked.get(&bucket).copied().unwrap_or_default();
            (self.spending[place].spent, self.spending[place].until) = (spent, period.end);
            period_ends.push([period.end, *next_end]);
        }
        period_ends
    }

    fn review_accounts(&mut self, state: &State, planner: &Planner, period_ends: &[[Time; 2]]) {
        let (teams, mut purses) = (&state.settings.spend.teams, FxHashMap::default());
        for ((team, spending), &ends) in teams.iter().zip(&self.spending).zip(period_ends) {
            if let Payer::Account(name) = &team.payer {
                purses.insert(
                    name.clone(),
                    Purse::new(Name::from(team.payer.to_string()), team.budget, spending.spent, ends),
                );
            }
        }
        if !purses.is_empty() {
            self.accounts.review(state, planner, &mut purses);
        }
        for spending in &mut self.spending {
            if let Payer::Account(name) = &spending.payer
                && let Some(purse) = purses.get(name)
            {
                (spending.committed, spending.is_limiting) = (purse.committed, purse.is_limiting());
            }
        }
        self.forbids_spares = purses.values().any(Purse::is_empty);
        let soon = if state.ledger.total_price() > Money::ZERO { state.now + REVIEW_GAP } else { Time::NEVER };
        let until = period_ends.iter().map(|ends| ends[0]).fold(soon.min(self.accounts.next_review()), Time::min);
        self.reviewed = (Arc::downgrade(&state.queue), state.ledger.len(), until);
    }

    /// Why a node is to be drained and retired.
    pub fn dismissal(&self, id: NodeId, partition: Option<usize>) -> Option<NodeReason> {
        let guard = partition.and_then(|partition| self.guards.get(&partition));
        let of_partition = guard.filter(|(_, guard)| guard.is_unfunded(id)).map(|(payer, _)| payer);
        of_partition.or(self.accounts.closed.get(&id)).map(|payer| NodeReason::OutOfMoney { payer: payer.clone() })
    }

    pub fn is_guarded(&self, id: NodeId, partition: Option<usize>) -> bool {
        partition.and_then(|partition| self.guards.get(&partition)).is_some_and(|(_, guard)| guard.is_guarded(id))
    }

    /// `others` are withheld for other reasons. The smaller number of copies holds.
    pub fn withheld(&self, others: BTreeMap<Name, (u32, JobReason)>) -> BTreeMap<Name, (u32, JobReason)> {
        let too_dear = self.guards.values().flat_map(|(payer, guard)| {
            guard.too_dear().map(move |job| (job.clone(), (0, JobReason::OutOfMoney { payer: payer.clone() })))
        });
        let mut all = self.accounts.withheld.clone();
        for (job, own) in others.into_iter().chain(too_dear) {
            if all.get(&job).is_none_or(|known| own.0 < known.0) {
                all.insert(job, own);
            }
        }
        all
    }

    /// As [`BudgetGuard::admit`], in each partition that has a budget.
    pub fn admit<'a>(&mut self, state: &State, job: Option<&Name>, sizes: impl Iterator<Item = &'a Size>) -> bool {
        let mut sizes: Vec<&Size> = sizes.take_while(|_| !self.guards.is_empty()).collect();
        sizes.sort_by_key(|size| size.partition);
        sizes.chunk_by(|one, next| one.partition == next.partition).all(|own| {
            let guard = own[0].partition.and_then(|partition| self.guards.get_mut(&partition));
            guard.is_none_or(|(_, guard)| guard.admit(state, job, own.iter().copied()))
        })
    }
}

impl BudgetGuard {
    /// What its nodes' running jobs may still cost in this period.
    fn committed(&self, state: &State, scope: &Scope) -> Money {
        scope
            .nodes
            .iter()
            .map(|&id| self.cost_until(state, &state.ledger[id], self.committed_until(state, id)).0[0])
            .sum()
    }

    /// Whether some waiting job fits one of the barred sizes.
    fn bars_a_job(&self, state: &State, bars: &[Bar]) -> bool {
        bars.iter().any(|bar| self.funds.kinds.iter().any(|kind| kind.fits(&state.settings.rules.sizes[bar.size])))
    }
}
