//! The lowest caps under which jobs still start soon enough.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use nodetide_planner::{Limits, Money};
use nodetide_pool::Settings;
use nodetide_sim::{Conditions, Ending, Replay, WaitLimit};
use serde::Serialize;

use crate::replay::costs::part_of;
use crate::replay::runner::Runner;
use crate::replay::summary::Summary;
use crate::trace::Trace;

/// Each value that may be tried is at least this share of the one above it, unless whole nodes prevent that.
const STEP: f64 = 0.95;
/// A few large nodes may meet the target at a far higher bill, so the cap on nodes may add no more than this share.
const BILL_TOLERANCE: f64 = 0.02;
/// Replays in each round. It is fixed, so that the answer does not depend on the machine.
const PROBES: usize = 3;

/// `share` of the jobs are to start within `wait_s`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Target {
    pub share: f64,
    pub wait_s: f64,
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (percent, rest) = text.split_once('%')?;
            let percent = percent.trim().parse::<f64>().ok().filter(|percent| *percent > 0.0 && *percent <= 100.0)?;
            let wait = humantime::parse_duration(&rest.to_lowercase().split_once("within")?.1.replace(' ', "")).ok()?;
            Some(Self { share: percent / 100.0, wait_s: wait.as_secs_f64() })
        };
        read().ok_or("write it as in \"95% within 10m\"")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wait = humantime::format_duration(self.wait());
        write!(f, "{}% of jobs within {wait}", (self.share * 1e6).round() / 1e4)
    }
}

impl Target {
    fn wait(&self) -> Duration {
        Duration::from_secs_f64(self.wait_s)
    }

    /// Of the jobs that ran.
    fn share_in_time(&self, replay: &Replay) -> f64 {
        let waits = || replay.history.jobs.iter().filter_map(|job| job.wait());
        waits().filter(|wait| *wait <= self.wait()).count() as f64 / waits().count().max(1) as f64
    }
}

#[derive(Debug, Serialize)]
pub struct CapAdvice {
    pub target: Target,
    /// `None` if the target is missed even without caps.
    pub caps: Option<Caps>,
    /// The share of the jobs that start in time under those caps, or else without any.
    pub achieved: f64,
    pub bill: Money,
    pub max_wait_s: f64,
    /// Jobs that cannot run even without caps do not count.
    pub jobs_run: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Caps {
    pub max_nodes: u32,
    pub max_total_price: Money,
}

pub struct Search<'a> {
    pub runner: &'a Runner,
    pub trace: &'a Trace,
    pub settings: &'a Settings,
    pub conditions: Conditions,
    pub target: Target,
}

/// A replay, with the share of its jobs that started in time.
type Trial = (Summary, f64);

impl Search<'_> {
    /// Lowers the price first, since that is what bounds the bill, and then the count of nodes under that price.
    pub fn run(&self) -> Result<CapAdvice> {
        self.runner.begin("Replaying without caps", 1);
        let (summary, achieved) = self.trial(Limits::UNCAPPED.max_nodes, Money::UNLIMITED, None)?;
        if achieved < self.target.share {
            return Ok(self.advice(None, (summary, achieved)));
        }
        let jobs = summary.jobs_run;
        let cent = 10_000_000;
        let prices = ladder(summary.peak_price.billionths().div_ceil(cent), 1);
        let in_cents = |cents: u64| Money::from_billionths(cents.saturating_mul(cent));
        let by_price = |cents| self.passes(Limits::UNCAPPED.max_nodes, in_cents(cents), jobs);
        let Some((cents, trial)) = self.lowest("Searching max_total_price", &prices, by_price)? else {
            return Ok(self.advice(None, (summary, achieved)));
        };
        let counts = ladder(trial.0.peak_nodes, self.settings.rules.limits.min_nodes.max(1).into());
        let most_bill = part_of(trial.0.bill, 1.0 + BILL_TOLERANCE);
        let by_count = |nodes: u64| {
            let passed = self.passes(nodes as u32, in_cents(cents), jobs)?;
            Ok(passed.filter(|(summary, _)| summary.bill <= most_bill))
        };
        let found = self.lowest("Searching max_nodes", &counts, by_count)?;
        let caps = found.as_ref().map(|(nodes, _)| Caps { max_nodes: *nodes as u32, max_total_price: in_cents(cents) });
        Ok(self.advice(caps, found.map_or(trial, |(_, trial)| trial)))
    }

    fn advice(&self, caps: Option<Caps>, (summary, achieved): Trial) -> CapAdvice {
        let Summary { bill, waits, jobs_run, .. } = summary;
        CapAdvice { target: self.target, caps, achieved, bill, max_wait_s: waits.max_wait_s, jobs_run }
    }

    /// The lowest of `values`, which rise, that passed. Those below one that failed are taken to fail too.
    fn lowest(
        &self,
        task: &'static str,
        mut values: &[u64],
        passes: impl Fn(u64) -> Result<Option<Trial>> + Sync,
    ) -> Result<Option<(u64, Trial)>> {
        self.runner.begin(task, PROBES * (values.len().ilog(PROBES + 1) as usize + 1));
        let mut best = None;
        while !values.is_empty() {
            let mut places: Vec<usize> = (1..=PROBES).map(|probe| probe * values.len() / (PROBES + 1)).collect();
            places.dedup();
            let trials = self.runner.each(&places, |&place| passes(values[place]))?;
            let (mut start, mut end) = (0, values.len());
            for (place, trial) in places.into_iter().zip(trials).rev() {
                let Some(trial) = trial else {
                    start = place + 1;
                    break;
                };
                (end, best) = (place, Some((values[place], trial)));
            }
            values = &values[start..end];
        }
        Ok(best)
    }

    /// Caps pass if all `jobs` run under them, and enough of them in time.
    fn passes(&self, max_nodes: u32, price: Money, jobs: usize) -> Result<Option<Trial>> {
        let limit =
            WaitLimit { wait: self.target.wait(), jobs: (jobs as f64 * (1.0 - self.target.share)).ceil() as usize };
        let (summary, achieved) = self.trial(max_nodes, price, Some(limit))?;
        Ok((summary.jobs_run >= jobs && achieved >= self.target.share).then_some((summary, achieved)))
    }

    fn trial(&self, max_nodes: u32, max_total_price: Money, wait_limit: Option<WaitLimit>) -> Result<Trial> {
        let mut settings = self.settings.clone();
        settings.rules.limits.max_nodes = max_nodes;
        settings.rules.limits.max_total_price = max_total_price;
        let replay =
            self.runner.replay(&settings, Conditions { wait_limit, ..self.conditions }, self.trace.workload())?;
        let achieved = if replay.ending == Ending::Abandoned { 0.0 } else { self.target.share_in_time(&replay) };
        Ok((Summary::of(&replay, &settings, self.trace), achieved))
    }
}

/// Round values from `least` to twice `peak`. A pool may plan differently under a cap that it only just reaches.
fn ladder(peak: u64, least: u64) -> Vec<u64> {
    let round_up = |value: u64| value.next_multiple_of(10u64.pow(value.max(10).ilog10() - 1));
    let falling = std::iter::successors(Some(peak.max(least) * 2), |value| Some((*value as f64 * STEP) as u64));
    let mut values: Vec<u64> = falling.take_while(|value| *value >= least).map(round_up).collect();
    values.dedup();
    values.reverse();
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_read_as_people_say_it() {
        for text in ["95% within 10m", "95 % of jobs Within 10 minutes"] {
            assert_eq!(text.parse(), Ok(Target { share: 0.95, wait_s: 600.0 }));
        }
        assert!(
            ["0% within 1m", "101% within 1m", "95%", "95% within soon"]
                .iter()
                .all(|text| text.parse::<Target>().is_err())
        );
    }
}
