//! What is left of one budget, and the waiting jobs that lay claim to it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use nodetide_planner::{Job, Money, Name, Shape, Size};

/// Waiting jobs of further kinds are all taken to be as long as the longest of them, and to fit anywhere.
const MOST_KINDS: usize = 64;

/// Money in this period and in the next, since a job may run into that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct PeriodAmounts(pub [Money; 2]);

impl PeriodAmounts {
    pub fn plus(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }

    pub fn minus(self, other: Self) -> Self {
        Self([self.0[0] - other.0[0], self.0[1] - other.0[1]])
    }

    pub fn covers(self, cost: Self) -> bool {
        self.0[0] >= cost.0[0] && self.0[1] >= cost.0[1]
    }

    fn total(self) -> Money {
        self.0[0] + self.0[1]
    }
}

/// Waiting jobs of one length and shape.
#[derive(Clone, Debug)]
pub(super) struct Kind {
    /// The first of them.
    pub job: Name,
    pub length: Duration,
    pub has_limit: bool,
    shape: Option<Shape>,
    /// How many nodes they can land on, all together.
    seats: u64,
    /// What nodes have set aside for them: the `seats` largest amounts.
    paid: BinaryHeap<Reverse<Money>>,
}

impl Kind {
    pub fn fits(&self, size: &Size) -> bool {
        self.shape.as_ref().is_none_or(|shape| super::fits(size, &[], shape))
    }
}

/// The longest first. Each job stands for those like it, and comes with its length and their seats.
pub(super) fn kinds_of(mut jobs: Vec<(&Job, Duration, u64)>) -> Vec<Kind> {
    jobs.sort_by_key(|&(_, length, _)| Reverse(length));
    let kind = |(job, length, seats): (&Job, Duration, u64)| {
        let (shape, has_limit) = (Some(job.shape.clone()), job.limit == Some(length));
        Kind { job: job.id.clone(), length, has_limit, shape, seats, paid: BinaryHeap::new() }
    };
    let mut kinds: Vec<Kind> = jobs.into_iter().take(MOST_KINDS + 1).map(kind).collect();
    if let Some(rest) = kinds.get_mut(MOST_KINDS) {
        (rest.shape, rest.seats) = (None, u64::MAX);
    }
    kinds
}

/// What one node must set aside to take jobs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub cost: PeriodAmounts,
    pub length: Duration,
    /// The kind of job that it is for, as a place in the list of kinds.
    pub kind: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Funds {
    pub left: PeriodAmounts,
    pub kinds: Vec<Kind>,
}

impl Funds {
    /// A node must be ready for a job of `floor`, and for the longest waiting job that fits it. But one job lands on
    /// one node: where dearer nodes have paid for all jobs of a kind, this node need not. `cost` is of a job's length.
    pub fn claim(
        &self,
        floor: Duration,
        fits: impl Fn(&Shape) -> bool,
        cost: impl Fn(Duration) -> PeriodAmounts,
    ) -> Claim {
        let longer = self.kinds.iter().enumerate().take_while(|(_, kind)| kind.length > floor);
        let mut unpaid =
            longer.filter(|(_, kind)| kind.shape.as_ref().is_none_or(&fits)).filter_map(|(place, kind)| {
                let cost = cost(kind.length);
                let is_paid = kind.paid.len() as u64 >= kind.seats
                    && kind.paid.peek().is_some_and(|least| least.0 >= cost.total());
                (!is_paid).then_some(Claim { cost, length: kind.length, kind: Some(place) })
            });
        unpaid.next().unwrap_or_else(|| Claim { cost: cost(floor), length: floor, kind: None })
    }

    pub fn pay(&mut self, claim: Claim) {
        self.left = self.left.minus(claim.cost);
        if let Some(kind) = claim.kind.map(|kind| &mut self.kinds[kind]) {
            kind.paid.push(Reverse(claim.cost.total()));
            if kind.paid.len() as u64 > kind.seats {
                kind.paid.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nodetide_planner::Resources;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn one_long_job_is_paid_for_by_one_node_and_again_only_by_a_dearer_one() {
        let shape = Shape::new(Resources::new(1, 0, 0), 1);
        let (long, short) = (Job::new("long", shape.clone()), Job::new("short", shape));
        let kinds = kinds_of(vec![(&short, HOUR, 40), (&long, HOUR * 100, 1)]);
        let mut funds = Funds { left: PeriodAmounts([money(1000); 2]), kinds };
        let paid = [1, 1, 1, 2, 2].map(|price| {
            let claim =
                funds.claim(Duration::ZERO, |_| true, |time| PeriodAmounts([money(price).over(time), Money::ZERO]));
            funds.pay(claim);
            claim.cost.0[0]
        });
        assert_eq!(paid, [100, 1, 1, 200, 2].map(money));
    }
}
