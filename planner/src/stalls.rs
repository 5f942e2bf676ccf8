//! The net under everything we do not model: jobs that leave unused the room that we counted on for them.
//!
//! Room on a busy or foreign node that goes unused is no longer counted, so its jobs get nodes of their own. If those
//! sit idle too, buying stops for that group's jobs of that shape, and later starts again one job at a time.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Job, Name, Queue, Resources, Shape, Time};

/// The first retry comes after this many stall timeouts, and each next one twice as late, up to the longest.
const FIRST_RETRY: u32 = 5;
const LONGEST_RETRY: u32 = 120;

type Class = (Shape, Option<Name>);

struct Stall {
    /// The jobs that waited when it began, with their counts. Newcomers may be tried before the retry.
    jobs: FxHashMap<Name, u32>,
    retry: Time,
    /// In stall timeouts.
    delay: u32,
    /// Of `jobs`, since the retry.
    started: u32,
}

/// An open node on which a waiting job could start at once.
pub(crate) struct Offer<'a> {
    pub node: &'a Name,
    pub free: Resources,
    pub is_ours_and_idle: bool,
    pub job: &'a Job,
}

#[derive(Default)]
pub(crate) struct Stalls {
    offered: FxHashMap<Name, (Resources, Time)>,
    shunned: FxHashMap<Name, (Resources, Time)>,
    classes: FxHashMap<Class, Stall>,
}

/// How many jobs of each stalled class a pass has served.
#[derive(Default)]
pub(crate) struct Rations(FxHashMap<Class, u32>);

fn class_of(job: &Job) -> Class {
    (job.shape.clone(), job.group.clone())
}

impl Stalls {
    pub fn shuns(&self, node: &Name, free: Resources) -> bool {
        !self.shunned.is_empty() && self.shunned.get(node).is_some_and(|(shunned, _)| *shunned == free)
    }

    /// How many of the row's jobs may be given room.
    pub fn ration(&self, job: &Job, now: Time, rations: &mut Rations) -> u32 {
        if self.classes.is_empty() {
            return job.count;
        }
        let class = class_of(job);
        let Some(stall) = self.classes.get(&class) else { return job.count };
        if now < stall.retry && stall.jobs.contains_key(&job.id) {
            return 0;
        }
        let served = rations.0.entry(class).or_default();
        let ration = job.count.min(stall.started.saturating_add(1) - *served);
        *served += ration;
        ration
    }

    /// Each start since the retry lets one more job be tried. A stall ends with the last of its jobs.
    pub fn observe(&mut self, queue: &Queue, now: Time) {
        if self.classes.is_empty() {
            return;
        }
        let waiting: FxHashMap<&Name, u32> = queue.waiting.iter().map(|job| (&job.id, job.count)).collect();
        self.classes.retain(|_, stall| {
            stall.jobs.retain(|id, count| {
                let left = waiting.get(id).copied().unwrap_or(0);
                if now >= stall.retry {
                    stall.started = stall.started.saturating_add(count.saturating_sub(left));
                }
                *count = left;
                left > 0
            });
            !stall.jobs.is_empty()
        });
    }

    /// Takes in a pass's offers, and returns when the next pass is due.
    pub fn review(&mut self, offers: &[Offer<'_>], queue: &Queue, now: Time, timeout: Duration) -> Time {
        self.shunned.retain(|_, (_, until)| now < *until);
        let before = std::mem::take(&mut self.offered);
        let mut stalled: FxHashSet<Class> = FxHashSet::default();
        let mut due = Time::NEVER;
        for offer in offers {
            let since = before.get(offer.node).filter(|(free, _)| *free == offer.free).map_or(now, |(_, since)| *since);
            due = due.min(since + timeout);
            if now < since + timeout {
                self.offered.insert(offer.node.clone(), (offer.free, since));
            } else if offer.is_ours_and_idle {
                stalled.insert(class_of(offer.job));
            } else {
                self.shunned.insert(offer.node.clone(), (offer.free, now + timeout.saturating_mul(LONGEST_RETRY)));
            }
        }
        self.begin(&stalled, queue, now, timeout);
        let retries = self.classes.values().map(|stall| stall.retry).filter(|&retry| retry > now);
        retries.chain(self.shunned.values().map(|(_, until)| *until)).fold(due, Time::min)
    }

    fn begin(&mut self, stalled: &FxHashSet<Class>, queue: &Queue, now: Time, timeout: Duration) {
        if stalled.is_empty() {
            return;
        }
        for class in stalled {
            let delay = self.classes.get(class).map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(2 * last.delay));
            let retry = now + timeout.saturating_mul(delay);
            self.classes.insert(class.clone(), Stall { jobs: FxHashMap::default(), retry, delay, started: 0 });
        }
        for job in &queue.waiting {
            let class = class_of(job);
            if let Some(stall) = self.classes.get_mut(&class).filter(|_| stalled.contains(&class)) {
                stall.jobs.insert(job.id.clone(), job.count);
            }
        }
    }
}
