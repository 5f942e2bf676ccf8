//! The site that a seed stands for, its jobs, and the edits that its operator makes to the config.

use std::time::Duration;

use fastrand::Rng;
use nodetide_planner::{Job, Shape, Size};
use nodetide_pool::{Budget, Per, Settings};

use super::Storm;
use super::partitions::{divide, undivide};
use crate::lab::*;

pub const ZONES: [&str; 2] = ["a", "b"];
/// The dearest job takes this many nodes at 3 an hour.
pub const WIDEST_JOB: u32 = 3;

pub fn draw(random: &mut Rng) -> Lab {
    let mut lab = Lab::unstarted(|settings| {
        if random.u32(0..3) == 0 {
            let big = settings.rules.sizes[1].clone();
            add_west(settings);
            settings.rules.sizes.extend(random.bool().then(|| Size { cloud: 1, ..size("vast", 8, 5) }));
            settings.rules.sizes.push(big);
            settings.rules.clouds[0].max_nodes = random.bool().then(|| random.u32(WIDEST_JOB..6));
        }
        if random.u32(0..3) == 0 {
            settings.rules.clouds[0].zones = ZONES.map(Into::into).into();
        }
        settings.clouds[0].version = Some("first".into());
        let rules = &mut settings.rules;
        rules.sizes.push(Size { spot: true, max_nodes: Some(random.u32(1..5)), ..size("spot", 4, 1) });
        rules.limits.max_nodes = random.u32(WIDEST_JOB..14);
        rules.limits.max_total_price = price(random.u32(3 * WIDEST_JOB..24));
        rules.scaling.idle_timeout = (random.u32(0..4) == 0).then(|| SECOND * random.u32(0..600));
        if random.bool() {
            let mut period = |longest| Some(SECOND * random.u32(5..longest));
            let polling = &mut settings.polling;
            (polling.queue, polling.nodes, polling.cloud) = (period(30), period(30), period(120));
        }
    });
    lab.stride = SECOND * 10;
    // With the longer, it is the watchdog that ends a hung poll.
    lab.outside.timeout.set(if random.bool() { SECOND * 30 } else { MINUTE * 3 });
    lab.outside.is_watched.set(random.u32(0..4) == 0);
    lab.outside.world.act(|state| state.joins_drained = random.bool());
    lab.outside.journal.delay.set(Duration::from_millis([0, 5, 700][random.usize(..3)]));
    lab
}

impl Storm {
    pub(super) fn draw_job(&mut self) -> Job {
        let nodes = if self.one_in(4) { self.random.u32(1..=WIDEST_JOB) } else { 1 };
        let job = job(self.random.u32(1..=4), nodes);
        let job = self.maybe_in_a_partition(job);
        Job {
            shape: Shape { spot: self.one_in(3), exclusive: self.one_in(10), ..job.shape },
            priority: self.random.i64(0..3),
            group: self.pick(["align", "sort", "call"]).map(Into::into),
            ..job
        }
    }

    pub(super) fn submit(&mut self) {
        if self.lab.outside.world.look(|state| state.queue().waiting.len()) < 12 {
            let (job, run) = (self.draw_job(), self.span() * 2);
            let limit = self.random.bool().then_some(run * 2);
            for _ in 0..if self.one_in(4) { self.random.u32(2..8) } else { 1 } {
                self.lab.submit(Job { limit, ..job.clone() }, run + Duration::from_millis(self.random.u64(0..9000)));
            }
        }
    }

    pub(super) fn edited_settings(&mut self) -> Settings {
        let mut settings = if self.one_in(2) { &self.base } else { &self.lab.settings }.clone();
        let mut partitions = undivide(&mut settings.rules);
        self.edit_partitions(&mut partitions);
        self.edit_team_budgets(&mut settings.spend.teams);
        let (random, rules) = (&mut self.random, &mut settings.rules);
        let size = random.usize(..rules.sizes.len());
        match random.u32(0..9) {
            0 => rules.limits.max_nodes = random.u32(0..16),
            1 => rules.limits.max_total_price = price(random.u32(0..30)),
            2 => rules.limits.min_nodes = random.u32(0..5),
            3 => rules.clouds[0].max_nodes = Some(random.u32(0..5)),
            4 if rules.sizes.len() > 1 => drop(rules.sizes.remove(size)),
            5 => rules.sizes[size].price = price(random.u32(1..6)),
            6 => rules.sizes[size].max_nodes = Some(random.u32(0..3)),
            7 => settings.clouds[0].version = Some(random.u32(..).to_string().into()),
            _ => {
                settings.spend.calendar.per = Per::Day;
                settings.spend.budget =
                    Some(Budget { amount: price(random.u32(1..80)), longest_job: MINUTE * random.u32(0..2) });
            }
        }
        divide(&mut settings.rules, partitions);
        settings
    }
}
