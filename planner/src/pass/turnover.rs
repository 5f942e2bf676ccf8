//! Jobs that need no node of their own, because others will end and make room for them about as soon as one boots.

use rustc_hash::FxHashMap;

use super::Pass;
use crate::market::ShapeId;

/// Running jobs are counted on if they should end within this share of a boot: a miss costs that and the boot.
const ENDING_WITHIN: f64 = 0.6;
/// A job follows another onto a new node only if it would start within this share of a boot after the first.
const FOLLOWING_WITHIN: f64 = 0.4;
/// How often, in a boot, it is checked that the jobs do end.
const CHECKS_PER_BOOT: u32 = 10;
/// However promising the turnover, a job that has waited this many boots gets a node.
const LONGEST_WAIT: f64 = 1.0 + FOLLOWING_WITHIN;

#[derive(Default)]
pub(super) struct Turnover(FxHashMap<ShapeId, Allowance>);

struct Allowance {
    /// How many more jobs the turnover has room for.
    room: f64,
    /// How many more are new enough to wait for it. The oldest get the nodes, so it is the newest that do.
    patient: u32,
}

impl Pass<'_> {
    fn turnover_of(&mut self, shape: ShapeId) -> &mut Allowance {
        let (history, now) = (&self.planner.history, self.world.now);
        self.turnover.0.entry(shape).or_insert_with(|| match history.flow(shape) {
            Some(flow) => Allowance {
                room: flow.ending_within(history.boot_hours() * ENDING_WITHIN, now),
                patient: flow.arrived_since(now - history.boot.unwrap_or_default().mul_f64(LONGEST_WAIT)),
            },
            None => Allowance { room: 0.0, patient: 0 },
        })
    }

    /// How many of `copies` of a one-node job had better wait for others to end.
    pub(super) fn take_turnover(&mut self, row: u32, copies: u32) -> u32 {
        let Allowance { room, patient } = self.turnover_of(self.demand.shape(row));
        let taken = copies.min(*room as u32).min(*patient);
        *room -= f64::from(taken);
        *patient -= taken;
        if taken > 0 {
            self.revisit_at(self.world.now + self.planner.history.boot.unwrap_or_default() / CHECKS_PER_BOOT);
        }
        taken
    }

    /// `copies` of a one-node job have been given room, which they will pass on.
    pub(super) fn add_turnover(&mut self, row: u32, copies: u32) {
        let followers = self.followers(row);
        if followers > 0 {
            self.turnover_of(self.demand.shape(row)).room += f64::from(followers) * f64::from(copies);
        }
    }

    /// How many jobs can follow one of this row, each saving a boot that is worth more than its longer wait.
    pub(super) fn followers(&self, row: u32) -> u32 {
        let (shape, history) = (self.demand.shape(row), &self.planner.history);
        let Some(turn) = history.flow(shape).and_then(|flow| flow.runs_of(self.demand.row(row))?.turn()) else {
            return 0;
        };
        let saved = self.market.fits(shape).first().map_or(0.0, |fit| fit.price.as_f64() * history.boot_hours());
        let affordable = saved / self.planner.forecast.wait_value.max(f64::MIN_POSITIVE);
        (history.boot_hours() * affordable.min(FOLLOWING_WITHIN) / turn) as u32
    }
}
