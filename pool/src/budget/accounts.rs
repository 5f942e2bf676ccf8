//! Keeps each account within its budget, by deciding what is bought for it and which nodes stay open to it.
//!
//! A job that is alone on a node pays for all of it, so the node's whole price is set aside. The review before a plan
//! knows that price only for nodes that exist, and takes the cheapest size for the other jobs. So each purchase is
//! checked again at the price of the size that the planner chose.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Job, JobReason, Name, Planner, Shape, Size, Time};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use super::fits;
use super::funds::PeriodAmounts;
use super::purse::{Balance, Purse, Waiting};
use crate::node::NodeId;
use crate::state::State;

/// For this long, a purchase that an account could not pay for is not tried again.
const REFUSAL_LASTS: Duration = Duration::from_mins(1);

/// By the names of their accounts.
pub(super) type Purses<'a> = FxHashMap<Name, Purse<'a>>;
/// A node to buy, with the jobs that are to run on it.
pub(crate) type NewNode<'a> = (&'a Size, &'a [&'a Job]);

#[derive(Default)]
pub(crate) struct Accounts {
    /// As [`World::withheld`](nodetide_planner::World::withheld).
    pub(super) withheld: BTreeMap<Name, (u32, JobReason)>,
    /// Nodes on which a job would start that its account cannot pay for, each with that payer.
    pub(super) closed: FxHashMap<NodeId, Name>,
    /// As [`World::thrifty_accounts`](nodetide_planner::World::thrifty_accounts).
    pub thrifty: Vec<Name>,
    /// A purchase was made or refused since the last review.
    pub has_news: bool,
    /// Nodes that one account has to itself: they run only its jobs, last did, or were bought for it.
    owners: SecondaryMap<NodeId, Name>,
    for_purchases: FxHashMap<Name, Balance>,
    refusals: FxHashMap<Name, Refusal>,
}

/// The account could not pay for the size that the planner chose.
struct Refusal {
    until: Time,
    /// Nor for the cheapest that could be had, for jobs of these shapes and at least these lengths.
    shortest: FxHashMap<Shape, Duration>,
}

impl Accounts {
    pub(super) fn review<'a>(&mut self, state: &'a State, planner: &Planner, purses: &mut Purses<'a>) {
        self.refusals.retain(|_, refusal| state.now < refusal.until);
        (self.thrifty, self.has_news) = (self.refusals.keys().cloned().collect(), false);
        self.thrifty.sort();
        let rows =
            state.queue.waiting.iter().enumerate().filter(|(_, job)| job.held.is_none() && job.account.is_some());
        let mut waiting: Vec<Waiting<'_>> =
            rows.map(|(row, job)| Waiting { job, shape: planner.shape_of(row), priority: job.priority }).collect();
        waiting.sort_by_key(|waiting| Reverse(waiting.priority));

        let tenants = commit_running(state, planner, purses);
        let bought_for = commit_new_nodes(state, &waiting, purses);
        let before = std::mem::take(&mut self.owners);
        for (id, _) in state.ledger.iter() {
            let now = bought_for.get(&id).copied().map(Some).or(tenants.get(id).copied());
            let Some(owner) = now.unwrap_or(before.get(id)) else { continue };
            let Some(purse) = purses.get_mut(owner) else { continue };
            self.owners.insert(id, owner.clone());
            if !bought_for.contains_key(&id) {
                purse.add_own_node(id, &state.ledger[id], tenants.contains_key(id));
            }
        }

        self.withheld.clear();
        for waiting @ Waiting { job, .. } in waiting {
            let Some(account) = &job.account else { continue };
            let Some(purse) = purses.get_mut(account) else { continue };
            let shortest = self.refusals.get(account).and_then(|refusal| refusal.shortest.get(&job.shape));
            let may_buy = shortest.is_none_or(|&length| purse.balance.length_of(job) < length);
            let copies = purse.pay_for(waiting, may_buy, state, planner);
            if copies < job.count {
                self.withheld.insert(job.id.clone(), (copies, JobReason::OutOfMoney { payer: purse.payer.clone() }));
            }
        }
        let closed = purses.values().flat_map(|purse| purse.nodes_to_close(state).map(|id| (id, purse.payer.clone())));
        self.closed = closed.collect();
        self.for_purchases = purses.iter().map(|(account, purse)| (account.clone(), purse.for_purchases)).collect();
    }

    /// When the next refusal ends.
    pub(super) fn next_review(&self) -> Time {
        self.refusals.values().map(|refusal| refusal.until).fold(Time::NEVER, Time::min)
    }

    /// Whether every account can pay for its jobs on these nodes. For one that cannot, the next plan buys the
    /// cheapest sizes, and if it did so already, nothing.
    pub fn can_pay(&mut self, now: Time, nodes: &[NewNode<'_>]) -> bool {
        let mut short = self.costs(now, nodes);
        short.retain(|account, cost| !self.for_purchases[*account].left.covers(*cost));
        for job in nodes.iter().flat_map(|(_, jobs)| *jobs) {
            let Some(account) = job.account.as_ref().filter(|account| short.contains_key(account)) else { continue };
            let new = || Refusal { until: now + REFUSAL_LASTS, shortest: FxHashMap::default() };
            let shortest = &mut self.refusals.entry(account.clone()).or_insert_with(new).shortest;
            let length = self.for_purchases[account].length_of(job);
            if self.thrifty.binary_search(account).is_err() {
                self.has_news = true;
            } else if shortest.get(&job.shape).is_none_or(|&known| length < known) {
                shortest.insert(job.shape.clone(), length);
                self.has_news = true;
            }
        }
        short.is_empty()
    }

    pub fn pay(&mut self, now: Time, nodes: &[NewNode<'_>]) {
        for (account, cost) in self.costs(now, nodes) {
            self.for_purchases.entry(account.clone()).and_modify(|balance| balance.left = balance.left.minus(cost));
            self.has_news = true;
        }
    }

    /// An account pays for each node until its longest job there has ended.
    fn costs<'a>(&self, now: Time, nodes: &[NewNode<'a>]) -> FxHashMap<&'a Name, PeriodAmounts> {
        let mut longest: FxHashMap<(&Name, usize), Duration> = FxHashMap::default();
        for (node, job) in
            nodes.iter().enumerate().flat_map(|(node, (_, jobs))| jobs.iter().map(move |job| (node, job)))
        {
            let Some(account) = &job.account else { continue };
            let Some(balance) = self.for_purchases.get(account) else { continue };
            let length = longest.entry((account, node)).or_default();
            *length = balance.length_of(job).max(*length);
        }
        let mut costs: FxHashMap<&Name, PeriodAmounts> = FxHashMap::default();
        for ((account, node), length) in longest {
            let cost = costs.entry(account).or_default();
            *cost = cost.plus(self.for_purchases[account].cost(nodes[node].0.price, now, now + length));
        }
        costs
    }
}

/// Sets aside the price of each node until an account's last job there has reached its limit. Returns the nodes with
/// jobs, each with their account if they all have the same.
fn commit_running<'a>(
    state: &State,
    planner: &'a Planner,
    purses: &mut Purses<'_>,
) -> SecondaryMap<NodeId, Option<&'a Name>> {
    let (mut tenants, mut jobs) = (SecondaryMap::with_capacity(state.ledger.len()), Vec::new());
    for (id, node) in state.ledger.iter() {
        let Some(tenancy) = planner.running_on(node.name()) else { continue };
        jobs.clear();
        jobs.extend(tenancy.jobs.iter().map(|running| (running.job.account.as_ref(), running)));
        jobs.sort_unstable_by_key(|(account, _)| *account);
        for own in jobs.chunk_by(|one, next| one.0 == next.0) {
            tenants.insert(id, own[0].0.filter(|_| own.len() == jobs.len()));
            let Some(purse) = own[0].0.and_then(|account| purses.get_mut(account)) else { continue };
            let ends = own.iter().map(|(_, running)| {
                let end = running.started.min(state.now) + purse.balance.length_of(&running.job);
                if running.job.limit.is_none() && end < state.now { Time::NEVER } else { end }
            });
            let cost = purse.commit(node.price(), state.now, ends.max().unwrap_or_default());
            purse.committed += cost.0[0];
        }
    }
    tenants
}

/// A node that was bought for a waiting job is paid for before any other waiting job, however urgent, or it would be
/// given up and bought again. Returns those nodes, each with its account.
fn commit_new_nodes<'a>(
    state: &'a State,
    waiting: &[Waiting<'a>],
    purses: &mut Purses<'a>,
) -> FxHashMap<NodeId, &'a Name> {
    let mut by_job: FxHashMap<&Name, Vec<(NodeId, &Size)>> = FxHashMap::default();
    for (id, node) in state.ledger.iter().filter(|(_, node)| node.is_untried() && node.jobs() == 0) {
        if let Some((job, size)) = node.record.bought_for.as_ref().zip(node.size) {
            by_job.entry(&job.id).or_default().push((id, &state.settings.rules.sizes[size]));
        }
    }
    let mut accounts = FxHashMap::default();
    for &waiting @ Waiting { job, .. } in waiting {
        let Some((nodes, account)) = by_job.get_mut(&job.id).zip(job.account.as_ref()) else { continue };
        let Some(purse) = purses.get_mut(account) else { continue };
        // Each part of a job takes the cheapest that fit it, and leaves the others to the next.
        nodes.sort_by_key(|(_, size)| size.price);
        let most = job.count as usize * job.shape.nodes as usize;
        for (id, size) in nodes.extract_if(.., |(_, size)| fits(size, &[], &job.shape)).take(most) {
            purse.commit_new_node(waiting, size, state.ledger[id].price(), state.now);
            accounts.insert(id, account);
        }
    }
    accounts
}
