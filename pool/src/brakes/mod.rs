//! Money buys work: when the nodes bought for one cause keep failing, buying for it drops to one probe at growing
//! intervals.
//!
//! A node is on trial until it has finished a job. If it fails before, that is filed under each cause that could
//! explain it. A node that is at least as new and does well takes the evidence against its own causes away again.

mod evidence;
mod review;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use nodetide_planner::{Bar, BarCause, JobReason, Name, Queue, Rules, Size, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::evidence::{Cause, Failure, FailureKind};
pub use self::evidence::{JobClass, JobTag};
pub(crate) use self::review::review;
use crate::backoff::Backoff;
use crate::node::Node;
use crate::{BrakeView, Settings, naming};

/// The journal's key.
pub(crate) const BRAKES_KEY: &str = "brakes";
/// The first probe comes after `boot_timeout`, and each next one twice as late, up to this many.
const LONGEST_INTERVAL: u32 = 12;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(30);
/// Of each cause, the latest are kept.
const FAILURES_KEPT: usize = 16;

#[derive(Default)]
pub(crate) struct Brakes {
    files: FxHashMap<Cause, Case>,
    /// For sizes and clouds, when the newest node that finished a job was created. Older failures say nothing new.
    last_good: FxHashMap<Cause, Time>,
    /// Cases as they stood before a node that is still on trial refuted them. They come back if that node fails.
    suspended: FxHashMap<Cause, (Name, Case)>,
    /// Nodes that went unused, to be filed if their jobs turn out to be waiting still.
    unused: Vec<Failure>,
    /// When the evidence is next held against every node, unless it changes or a brake is on.
    next_weighing: Time,
    /// Since they were last stored.
    has_changed: bool,
}

/// The evidence against one cause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Case {
    /// Oldest first, and never none.
    failures: Vec<Failure>,
    /// The brake is on once this has a failure. The next probe is due at its end.
    backoff: Backoff,
    #[serde(skip)]
    probe: Probe,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Probe {
    #[default]
    None,
    UnderWay,
    /// It was closed in the scheduler, so it may not be destroyed. Further probes would only pile up beside it.
    Held,
}

impl Case {
    fn is_on(&self) -> bool {
        self.backoff.failures > 0
    }

    fn allows_purchase(&self, now: Time) -> bool {
        !self.is_on() || (now >= self.backoff.until && self.probe == Probe::None)
    }
}

fn causes_of_size(size: &Size, rules: &Rules) -> [Cause; 2] {
    Cause::of_machine(&rules.clouds[size.cloud].name, &size.name, size.capacity.gpus > 0)
}

fn causes_of_machine(node: &Node, settings: &Settings) -> [Cause; 2] {
    let has_gpus = node.size.is_some_and(|size| settings.rules.sizes[size].capacity.gpus > 0);
    Cause::of_machine(&node.record.cloud, &node.record.size, has_gpus)
}

impl Failure {
    fn of(node: &Node, kind: FailureKind, story: String, now: Time) -> Self {
        let name = node.name();
        Self {
            kind,
            node: name.clone(),
            attempt: if node.record.together { naming::batch_id(name).into() } else { name.clone() },
            size: node.record.size.clone(),
            created: node.record.created,
            at: now,
            job: node.record.bought_for.clone(),
            story,
        }
    }
}

impl Brakes {
    /// The time of day may have been set back since they were stored.
    pub fn restore(mut cases: Vec<(Cause, Case)>, settings: &Settings, now: Time) -> Self {
        for (_, case) in &mut cases {
            case.backoff.until = case.backoff.until.min(now + first_interval(settings) * LONGEST_INTERVAL);
            case.failures.iter_mut().for_each(|own| (own.created, own.at) = (own.created.min(now), own.at.min(now)));
        }
        Self { files: cases.into_iter().collect(), ..Self::default() }
    }

    /// `node` was on trial.
    pub fn on_failure(&mut self, node: &Node, kind: FailureKind, story: String, settings: &Settings, now: Time) {
        let failure = Failure::of(node, kind, story, now);
        let mut jobs = node.trial.jobs.clone();
        match kind {
            FailureKind::Unused | FailureKind::Ignored => return self.unused.push(failure),
            FailureKind::RolledBack => jobs.extend(failure.job.clone()),
            FailureKind::NeverJoined => {}
            FailureKind::Broke { .. } => {
                // The scheduler also puts a braked job on nodes that were bought for others, and those buys must stop.
                let is_braked = |job: &JobTag| {
                    job.causes()
                        .iter()
                        .filter_map(|cause| self.files.get(cause))
                        .any(|case| case.is_on() && node.record.created < case.backoff.until)
                };
                if node.trial.has_had_job && jobs.iter().all(is_braked) {
                    jobs = failure.job.clone().into_iter().collect();
                }
            }
        }
        for job in &jobs {
            self.file(job.causes(), &Failure { job: Some(job.clone()), ..failure.clone() }, settings);
        }
        if kind != FailureKind::RolledBack {
            self.file(causes_of_machine(node, settings), &Failure { job: jobs.first().cloned(), ..failure }, settings);
        }
    }

    fn file(&mut self, causes: [Cause; 2], failure: &Failure, settings: &Settings) {
        for cause in causes {
            if self.last_good.get(&cause).is_some_and(|&good| good >= failure.created) {
                continue;
            }
            if self.suspended.get(&cause).is_some_and(|(witness, _)| *witness == failure.node) {
                self.files.extend(self.suspended.remove(&cause).map(|(_, case)| (cause.clone(), case)));
            }
            let case = self.files.entry(cause.clone()).or_default();
            if case.failures.len() == FAILURES_KEPT {
                case.failures.remove(0);
            }
            case.failures.push(failure.clone());
            let is_probe = failure.created >= case.backoff.until
                || (failure.kind == FailureKind::Ignored && failure.at >= case.backoff.until);
            if if case.is_on() { is_probe } else { cause.is_shown_by(&case.failures) } {
                let first = first_interval(settings);
                case.backoff.fail(failure.at, first, first.saturating_mul(LONGEST_INTERVAL));
            }
            self.has_changed = true;
        }
    }

    /// `node` was on trial, and has finished a job.
    pub fn on_success(&mut self, node: &Node, settings: &Settings) {
        let (created, of_machine) = (node.record.created, causes_of_machine(node, settings));
        for cause in &of_machine {
            let good = self.last_good.entry(cause.clone()).or_default();
            *good = created.max(*good);
        }
        for cause in node.jobs_on_trial().flat_map(JobTag::causes).chain(of_machine) {
            self.dismiss(&cause, |failure| failure.created <= created);
        }
    }

    /// A node that seemed to have failed is well again.
    pub fn on_recovery(&mut self, node: &Node, settings: &Settings) {
        let jobs = node.trial.jobs.iter().chain(&node.record.bought_for);
        for cause in jobs.flat_map(JobTag::causes).chain(causes_of_machine(node, settings)) {
            self.dismiss(&cause, |failure| failure.node == *node.name());
        }
    }

    /// Takes evidence away. The brake stays on only if the rest is enough.
    fn dismiss(&mut self, cause: &Cause, is_refuted: impl Fn(&Failure) -> bool) {
        let Some(case) = self.files.get_mut(cause).filter(|case| case.failures.iter().any(&is_refuted)) else { return };
        case.failures.retain(|failure| !is_refuted(failure));
        if case.failures.is_empty() {
            self.files.remove(cause);
        } else if !cause.is_shown_by(&case.failures) {
            case.backoff = Backoff::default();
        }
        self.has_changed = true;
    }

    /// Adds what was learnt of a node after its failure was filed.
    pub fn amend(&mut self, node: &Name, story: &str) {
        for failure in self.files.values_mut().flat_map(|case| &mut case.failures).filter(|own| own.node == *node) {
            story.clone_into(&mut failure.story);
            self.has_changed = true;
        }
    }

    /// Forgets the evidence against the cause of that name, or against all. Returns how many brakes were on.
    pub fn clear(&mut self, subject: Option<&str>) -> usize {
        let is_meant = |cause: &Cause| {
            subject.is_none_or(|subject| match cause {
                Cause::Job(own) | Cause::Size { size: own, .. } | Cause::Cloud { cloud: own, .. } if own == subject => {
                    true
                }
                _ => cause.to_string() == subject,
            })
        };
        self.has_changed = true;
        self.suspended.retain(|cause, _| !is_meant(cause));
        self.files.extract_if(|cause, _| is_meant(cause)).filter(|(_, case)| case.is_on()).count()
    }

    /// After a reload, which may have mended the cause.
    pub fn probe_now(&mut self, now: Time) {
        self.files.values_mut().filter(|case| case.is_on()).for_each(|case| case.backoff.until = now);
    }

    /// Whether nodes of these sizes may be bought for `job`. If that is a probe, no other is allowed beside it.
    pub fn admit<'a>(
        &mut self,
        job: Option<&JobTag>,
        sizes: impl Iterator<Item = &'a Size>,
        rules: &Rules,
        now: Time,
    ) -> bool {
        if self.files.is_empty() {
            return true;
        }
        let of_sizes = sizes.flat_map(|size| causes_of_size(size, rules));
        let causes: Vec<Cause> = job.into_iter().flat_map(JobTag::causes).chain(of_sizes).collect();
        let is_allowed = causes.iter().filter_map(|cause| self.files.get(cause)).all(|case| case.allows_purchase(now));
        for cause in causes.iter().filter(|_| is_allowed) {
            self.files
                .get_mut(cause)
                .filter(|case| case.is_on())
                .into_iter()
                .for_each(|case| case.probe = Probe::UnderWay);
        }
        is_allowed
    }

    pub fn bars(&self, rules: &Rules, now: Time) -> Vec<Bar> {
        if self.files.iter().all(|(cause, case)| cause.is_of_jobs() || case.allows_purchase(now)) {
            return Vec::new();
        }
        let bars = |cause: &Cause| self.files.get(cause).is_some_and(|case| !case.allows_purchase(now));
        let barred = rules.sizes.iter().enumerate().filter(|(_, size)| causes_of_size(size, rules).iter().any(bars));
        barred.map(|(size, _)| Bar { size, cause: BarCause::BootsFail }).collect()
    }

    /// For each waiting job under a brake: how many copies may be given room, and why the rest may not.
    pub fn withheld(&self, queue: &Queue, now: Time) -> BTreeMap<Name, (u32, JobReason)> {
        let (mut withheld, mut probing) = (BTreeMap::new(), Vec::new());
        if !self.files.iter().any(|(cause, case)| cause.is_of_jobs() && case.is_on()) {
            return withheld;
        }
        for job in queue.waiting.chunk_by(|a, b| a.id == b.id).map(|parts| &parts[0]).filter(|job| job.held.is_none()) {
            let causes = JobTag::of(job).causes();
            let cases = || causes.iter().filter_map(|cause| self.files.get(cause)).filter(|case| case.is_on());
            let Some(last) = cases().next().and_then(|case| case.failures.last()) else { continue };
            let [_, class] = &causes;
            let is_probe = cases().all(|case| case.allows_purchase(now) || case.probe == Probe::UnderWay)
                && !probing.contains(class);
            probing.extend((is_probe && self.files.get(class).is_some_and(Case::is_on)).then(|| class.clone()));
            let reason = if last.kind == FailureKind::Ignored { JobReason::Stalled } else { JobReason::Braked };
            withheld.insert(job.id.clone(), (u32::from(is_probe), reason));
        }
        withheld
    }

    /// The brakes that are on. Those of jobs are left out while the queue has no such job.
    pub fn views(&self, queue: &Queue) -> Vec<BrakeView> {
        let mut on: FxHashMap<&Cause, (&Case, bool)> = self
            .files
            .iter()
            .filter(|(_, case)| case.is_on())
            .map(|(cause, case)| (cause, (case, !cause.is_of_jobs())))
            .collect();
        if on.values().any(|(_, is_shown)| !is_shown) {
            let jobs = queue.waiting.iter().chain(queue.running.iter().map(|running| &running.job));
            for cause in jobs.flat_map(|job| JobTag::of(job).causes()) {
                if let Some((cause, _)) = self.files.get_key_value(&cause) {
                    on.entry(cause).and_modify(|(_, is_shown)| *is_shown = true);
                }
            }
        }
        let view = |(cause, (case, is_shown)): (&Cause, (&Case, bool))| {
            let last = case.failures.last().filter(|_| is_shown)?;
            Some(BrakeView {
                subject: cause.to_string().into(),
                failures: case.failures.len(),
                evidence: format!("node {} ({}) {}", last.node, last.size, last.story),
                next_probe: (case.probe != Probe::Held).then_some(case.backoff.until),
                is_probing: case.probe == Probe::UnderWay,
                cause: cause.clone(),
            })
        };
        let mut views: Vec<BrakeView> = on.into_iter().filter_map(view).collect();
        views.sort_by(|a, b| a.subject.cmp(&b.subject));
        views
    }
}

impl BrakeView {
    pub fn stops_job(&self, job: &nodetide_planner::Job) -> bool {
        JobTag::of(job).causes().contains(&self.cause)
    }

    pub fn stops_size(&self, size: &Size, rules: &Rules) -> bool {
        causes_of_size(size, rules).contains(&self.cause)
    }
}

fn first_interval(settings: &Settings) -> Duration {
    settings.rules.scaling.boot_timeout.max(SHORTEST_INTERVAL)
}
