//! One history, replayed as asked and in the other ways that the answers need.

use std::path::PathBuf;

use anyhow::{Context, Result};
use nodetide_planner::Money;
use nodetide_pool::Settings;
use nodetide_sim::Conditions;

use super::answers::caps::{CapAdvice, Search, Target};
use super::answers::commitment::Commitment;
use super::answers::requests::{Requests, RightSizing};
use super::answers::{self, Alternative};
use super::record;
use super::runner::Runner;
use super::summary::{self, Summary};
use super::timeline::Timeline;
use crate::trace::Trace;

/// What to study, and under which assumptions.
pub struct Brief {
    pub trace_name: String,
    /// Where the sizes come from, in words.
    pub sizes_name: String,
    pub settings: Settings,
    /// The prices per hour to replay under, each with the folder for its record. Answers are for the first.
    pub caps: Vec<(Money, Option<PathBuf>)>,
    pub conditions: Conditions,
    pub memory_mib_per_cpu: u32,
    pub compares: bool,
    pub draws: bool,
    pub target: Option<Target>,
    pub commitment_discount: f64,
    pub spot_discount: f64,
}

pub struct Study {
    pub(super) brief: Brief,
    pub(super) trace: Trace,
    /// One for each of the brief's caps.
    pub(super) by_cap: Vec<Outcome>,
    /// Without a cap on the price, if several are compared.
    pub(super) uncapped: Option<Summary>,
    pub(super) baseline: Option<Alternative>,
    pub(super) right_sizing: Option<RightSizing>,
    pub(super) spot: Option<Alternative>,
    pub(super) cap_advice: Option<CapAdvice>,
}

pub(super) struct Outcome {
    pub summary: Summary,
    pub timeline: Option<Timeline>,
    /// A history that is too short to have a steady load has none.
    pub commitment: Option<Commitment>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Case {
    Cap(usize),
    Uncapped,
    Baseline,
    LessMemory,
    LessMemoryAndCpus,
    Spot,
}

impl Study {
    pub fn run(brief: Brief, trace: Trace) -> Result<Self> {
        let (runner, requests) = (Runner::new(trace.jobs.len())?, Requests::of(&trace));
        let comparisons = [
            (Case::Uncapped, brief.caps.len() > 1),
            (Case::Baseline, true),
            (Case::LessMemory, requests.has_spare_memory()),
            (Case::LessMemoryAndCpus, requests.has_spare_cpus()),
            (Case::Spot, true),
        ];
        let comparisons = comparisons.into_iter().filter(|(_, applies)| *applies && brief.compares).map(|own| own.0);
        let cases: Vec<Case> = (0..brief.caps.len()).map(Case::Cap).chain(comparisons).collect();
        runner.begin("Replaying", cases.len());
        let mut by_cap = runner.each(&cases, |&case| brief.replay(case, &runner, &trace, &requests))?;
        let mut others: Vec<_> = cases[brief.caps.len()..].iter().zip(by_cap.split_off(brief.caps.len())).collect();
        let mut take = |case: Case| Some(others.swap_remove(others.iter().position(|own| *own.0 == case)?).1.summary);
        let uncapped = take(Case::Uncapped);
        let mut compare = |case| take(case).map(|changed| Alternative::new(&changed, &by_cap[0].summary));
        let (baseline, spot) = (compare(Case::Baseline), compare(Case::Spot));
        let right_sizing = (!requests.is_empty())
            .then(|| requests.answer(compare(Case::LessMemory), compare(Case::LessMemoryAndCpus)));
        let (settings, conditions) = (&brief.settings, brief.conditions);
        let search = |target| Search { runner: &runner, trace: &trace, settings, conditions, target }.run();
        let cap_advice = brief.target.map(search).transpose()?;
        Ok(Self { brief, trace, by_cap, uncapped, baseline, right_sizing, spot, cap_advice })
    }

    /// A replay under one of the caps was cut off.
    pub fn has_stalled(&self) -> bool {
        self.by_cap.iter().any(|outcome| outcome.summary.stalled)
    }

    /// Under the first cap.
    pub(super) fn main(&self) -> &Outcome {
        &self.by_cap[0]
    }
}

impl Brief {
    fn replay(&self, case: Case, runner: &Runner, trace: &Trace, requests: &Requests) -> Result<Outcome> {
        let (mut settings, mut workload) = (self.settings.clone(), trace.workload());
        let (cap, folder) = self.caps.get(if let Case::Cap(place) = case { place } else { 0 }).context("no cap")?;
        settings.rules.limits.max_total_price = *cap;
        match case {
            Case::Cap(_) => {}
            Case::Uncapped => settings.rules.limits.max_total_price = Money::UNLIMITED,
            Case::Baseline => answers::node_per_job(&mut settings, &mut workload),
            Case::LessMemory | Case::LessMemoryAndCpus => {
                requests.shrink(&mut workload, case == Case::LessMemoryAndCpus)
            }
            Case::Spot => answers::on_spot(&mut settings, &mut workload, self.spot_discount),
        }
        let replay = runner.replay(&settings, self.conditions, workload)?;
        let is_asked_for = matches!(case, Case::Cap(_));
        if let Some(folder) = folder.as_ref().filter(|_| is_asked_for) {
            record::write(folder, &replay.history, trace.origin)?;
        }
        let summary = Summary::of(&replay, &settings, trace);
        let commitment = summary.per_month.filter(|_| case == Case::Cap(0)).map(|_| {
            let on_demand =
                summary::node_steps(&replay, |node| if node.size.spot { 0 } else { node.size.price.billionths() });
            Commitment::best(&on_demand, &(replay.began..replay.ended), self.commitment_discount)
        });
        Ok(Outcome { summary, timeline: (self.draws && is_asked_for).then(|| Timeline::of(&replay)), commitment })
    }
}
