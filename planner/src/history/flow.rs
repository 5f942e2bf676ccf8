//! The jobs of one shape.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::FLOW_LIFE;
use super::arrivals::Arrivals;
use super::fading::{Fading, MEMORY, hours, share_left};
use super::runs::Runs;
use crate::{Job, Name, Running, Time};

const MOST_CLASSES: usize = 256;
/// Jobs that arrive faster than this many to a boot are a burst, which will not refill a node later.
const STEADY_PER_BOOT: f64 = 8.0;

/// A group and a time limit.
type Class = (Option<Name>, Option<Duration>);

pub(crate) struct Flow {
    /// The last of its jobs to start.
    pub example: Job,
    pub waiting: u32,
    running: u32,
    pub arrivals: Arrivals,
    pub runs: Runs,
    classes: FxHashMap<Class, Runs>,
    pub arrived: Fading,
    arrived_steadily: Fading,
    pub hours_run: Fading,
    first_seen: Time,
    /// When jobs arrived in the last few boots, and how many.
    latest: VecDeque<(Time, u32)>,
}

/// Between two listings of the queue.
#[derive(Clone, Copy, Default)]
pub(super) struct Change {
    /// In the later one.
    pub waiting: u32,
    pub started: u32,
    pub ended: u32,
}

impl Flow {
    pub(super) fn new(example: Job, now: Time) -> Self {
        Self {
            example,
            waiting: 0,
            running: 0,
            arrivals: Arrivals::default(),
            runs: Runs::default(),
            classes: FxHashMap::default(),
            arrived: Fading::default(),
            arrived_steadily: Fading::default(),
            hours_run: Fading::default(),
            first_seen: now,
            latest: VecDeque::new(),
        }
    }

    pub(super) fn start(&mut self, running: &Running) {
        let class = class_of(&running.job);
        if !self.classes.contains_key(&class) {
            let life = if self.classes.len() < MOST_CLASSES { FLOW_LIFE } else { Duration::ZERO };
            self.classes.retain(|_, runs| runs.has_running() || running.started < runs.last_end + life);
        }
        self.runs.start(running.started);
        self.classes.entry(class).or_default().start(running.started);
        self.example = running.job.clone();
    }

    pub(super) fn end(&mut self, running: &Running, now: Time) {
        self.runs.end(running.started, now);
        self.classes.entry(class_of(&running.job)).or_default().end(running.started, now);
    }

    /// Returns how many jobs have arrived. They are counted, not named, since an array's tasks change their ids.
    pub(super) fn apply(&mut self, change: Change, are_new: bool, now: Time, boot: Duration) -> u32 {
        let before = self.waiting.saturating_add(self.running).saturating_sub(change.ended);
        (self.waiting, self.running) = (change.waiting, (self.running + change.started).saturating_sub(change.ended));
        self.hours_run.set_rate(self.running.into(), now);
        let present = self.waiting.saturating_add(self.running);
        let stayed = if are_new { before.min(present) } else { present };
        if present > stayed {
            let gap = hours(now - self.arrivals.last()) / hours(boot).max(1e-6);
            while self.latest.pop_front_if(|(at, _)| *at + 2 * boot < now).is_some() {}
            self.latest.push_back((now, present - stayed));
            self.arrived.add((present - stayed).into(), now);
            self.arrived_steadily.add((gap * STEADY_PER_BOOT).min(1.0), now);
        }
        self.arrivals.observe(stayed, present, now, boot);
        present - stayed
    }

    /// Going back two boots at most.
    pub fn arrived_since(&self, time: Time) -> u32 {
        self.latest.iter().rev().take_while(|(at, _)| *at >= time).fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    pub fn has_jobs(&self) -> bool {
        self.waiting > 0 || self.running > 0
    }

    /// Of the jobs with the same group and limit.
    pub fn runs_of(&self, job: &Job) -> Option<&Runs> {
        self.classes.get(&class_of(job))
    }

    /// How many of the running jobs, and of those that take their places, should end within `horizon` hours.
    pub fn ending_within(&self, horizon: f64, now: Time) -> f64 {
        self.classes.values().map(|runs| runs.ending_within(horizon, now)).sum()
    }

    /// How many jobs usually run that did not come in a burst.
    pub fn steady_load(&self, now: Time) -> f64 {
        let watched = MEMORY * (1.0 - share_left(now - self.first_seen, MEMORY));
        let usual = (self.hours_run.at(now) / watched.max(1e-3)).min(self.running.into());
        usual * self.arrived_steadily.at(now) / (self.arrived.at(now) + 1.0)
    }
}

fn class_of(job: &Job) -> Class {
    (job.group.clone(), job.limit)
}
