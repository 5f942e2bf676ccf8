//! A flow: all jobs with the same needs, whoever submits them.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::JobClass;
use super::arrivals::Arrivals;
use super::fading::{Fading, hours, share_left};
use super::runs::Runs;
use crate::{Shape, Time, Tuning};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flow {
    /// Of its latest job.
    pub class: JobClass,
    /// Of its latest waiting job. A running job's shape may lack the constraint, so it cannot say which nodes suit.
    pub shape: Option<Shape>,
    pub first_seen: Time,
    pub arrivals: Arrivals,
    pub runs: Runs,
    pub arrived: Fading,
    arrived_steadily: Fading,
    pub hours_run: Fading,
    #[serde(skip)]
    pub waiting: u32,
    /// Since when it has had waiting jobs without a break.
    #[serde(skip)]
    pub waiting_since: Time,
    /// Waiting or running at the last listing, less those that have ended since.
    #[serde(skip)]
    pub(super) stayed: u32,
    /// When jobs arrived in the last two boots, and how many.
    #[serde(skip)]
    latest: VecDeque<(Time, u32)>,
}

impl Flow {
    pub(super) fn new(class: JobClass, now: Time) -> Self {
        Self {
            class,
            shape: None,
            first_seen: now,
            arrivals: Arrivals::default(),
            runs: Runs::default(),
            arrived: Fading::default(),
            arrived_steadily: Fading::default(),
            hours_run: Fading::default(),
            waiting: 0,
            waiting_since: now,
            stayed: 0,
            latest: VecDeque::new(),
        }
    }

    /// As it is stored: the first listing after a start says which jobs there are.
    pub(super) fn without_jobs(&self, now: Time, tuning: &Tuning) -> Self {
        let mut flow = Self { runs: self.runs.without_running(), waiting: 0, stayed: 0, ..self.clone() };
        flow.hours_run.set_rate(0.0, now, tuning.memory());
        flow
    }

    pub fn present(&self) -> u32 {
        self.waiting.saturating_add(self.runs.running)
    }

    /// Ends the intake of a listing, and returns how many jobs are new in it. They are counted, not named, since an
    /// array's tasks change their ids. `boot` is `None` for the first listing, whose jobs did not all arrive just now.
    pub(super) fn count_arrivals(&mut self, waiting: u32, boot: Option<Duration>, now: Time, tuning: &Tuning) -> u32 {
        if self.waiting == 0 {
            self.waiting_since = now;
        }
        self.waiting = waiting;
        self.hours_run.set_rate(self.runs.running.into(), now, tuning.memory());
        let present = self.present();
        let stayed = std::mem::replace(&mut self.stayed, present);
        let Some(boot) = boot.filter(|_| present > stayed) else { return 0 };
        let gap = hours(now - self.arrivals.last.max(self.first_seen)) / hours(boot).max(1e-6);
        self.arrived.add((present - stayed).into(), now, tuning.memory());
        self.arrived_steadily.add((gap * tuning.steady_per_boot).min(1.0), now, tuning.memory());
        self.arrivals.observe(stayed, present, now, boot, tuning);
        while self.latest.pop_front_if(|(at, _)| *at + 2 * boot < now).is_some() {}
        self.latest.push_back((now, present - stayed));
        present - stayed
    }

    /// Going back two boots at most.
    pub fn arrived_since(&self, time: Time) -> u32 {
        self.latest.iter().rev().take_while(|(at, _)| *at >= time).fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    /// The hours that a fading sum with this memory covers so far.
    fn watched(&self, now: Time, memory: f64) -> f64 {
        (memory * (1.0 - share_left(now - self.first_seen, memory))).max(1e-3)
    }

    /// Arrivals an hour, over the middle memory.
    pub fn recent_rate(&self, now: Time, tuning: &Tuning) -> f64 {
        self.arrivals.recent_count(now, tuning) / self.watched(now, tuning.memories[1])
    }

    /// The share of its jobs that did not come in a burst.
    pub fn steady_share(&self, now: Time, memory: f64) -> f64 {
        self.arrived_steadily.at(now, memory) / (self.arrived.at(now, memory) + 1.0)
    }

    /// How many such jobs usually run.
    pub fn steady_load(&self, now: Time, memory: f64) -> f64 {
        let usual = self.hours_run.at(now, memory) / self.watched(now, memory);
        usual.min(self.present().into()) * self.steady_share(now, memory)
    }
}
