//! Runs replays side by side, under one progress bar.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nodetide_pool::Settings;
use nodetide_sim::{Conditions, Replay, Workload};

/// Each replay holds its own copy of the jobs, so those of a long history take turns.
const MOST_JOBS_AT_ONCE: usize = 1_000_000;

pub struct Runner {
    bar: ProgressBar,
    jobs: usize,
}

impl Runner {
    /// For a history of so many jobs.
    pub fn new(jobs: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
        Ok(Self { bar: ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear), jobs })
    }

    /// Starts the bar anew, for about so many replays.
    pub fn begin(&self, task: &'static str, replays: usize) {
        self.bar.set_message(task);
        self.bar.set_length((replays * self.jobs) as u64);
        self.bar.reset();
    }

    /// `work` for each of `cases`, in their order.
    pub fn each<Case: Sync, T: Send>(
        &self,
        cases: &[Case],
        work: impl Fn(&Case) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let next = AtomicUsize::new(0);
        let worker = || {
            let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            places.map_while(|place| Some((place, work(cases.get(place)?)))).collect::<Vec<_>>()
        };
        let mut done = thread::scope(|scope| {
            let count = cores.min(cases.len()).min(MOST_JOBS_AT_ONCE / self.jobs).max(1);
            let threads: Vec<_> = (0..count).map(|_| scope.spawn(worker)).collect();
            let joined: Vec<_> = threads.into_iter().map(|thread| thread.join().ok()).collect();
            joined.into_iter().collect::<Option<Vec<_>>>().context("the replay crashed")
        })?
        .into_iter()
        .flatten()
        .collect::<Vec<_>>();
        done.sort_by_key(|(place, _)| *place);
        done.into_iter().map(|(_, outcome)| outcome).collect()
    }

    pub fn replay(&self, settings: &Settings, conditions: Conditions, workload: Workload) -> Result<Replay> {
        let mut shown = 0;
        let mut show = |finished: usize| {
            if finished > shown {
                self.bar.inc((finished - std::mem::replace(&mut shown, finished)) as u64);
            }
        };
        let replay = nodetide_sim::replay(settings, conditions, workload, &mut show)?;
        show(self.jobs);
        Ok(replay)
    }
}
