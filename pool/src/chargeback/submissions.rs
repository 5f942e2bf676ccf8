//! When each job was first listed as waiting, which stands for the time of its submission.

use nodetide_planner::{Job, Name, Running, Time};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Submissions(FxHashMap<Name, Submission>);

struct Submission {
    at: Time,
    /// One that waits no more is kept for a while, since its start may be listed later.
    is_waiting: bool,
}

impl Submissions {
    /// Jobs that have kept their order are only compared, since a long queue is costly to look up.
    pub fn follow(&mut self, before: &[Job], after: &[Job], now: Time) {
        let mut rest = after.iter().peekable();
        for old in before.iter().filter(|old| rest.next_if(|new| new.id == old.id).is_none()) {
            self.0.entry(old.id.clone()).and_modify(|known| known.is_waiting = false);
        }
        for new in rest {
            self.0.entry(new.id.clone()).or_insert(Submission { at: now, is_waiting: true }).is_waiting = true;
        }
    }

    /// The task `7_3` waited as a part of the array `7`.
    pub fn take(&mut self, running: &Running) -> Time {
        let id = &running.job.id;
        let seen = self.0.get(id).or_else(|| self.0.get(id.split_once('_')?.0)).map(|known| known.at);
        if self.0.get(id).is_some_and(|known| !known.is_waiting) {
            self.0.remove(id);
        }
        seen.map_or(running.started, |seen| seen.min(running.started))
    }

    /// Once they outnumber those that wait.
    pub fn forget_departed(&mut self, waiting: usize) {
        if self.0.len() > waiting * 2 {
            self.0.retain(|_, known| known.is_waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_job_keeps_its_time_when_the_queue_is_reordered_but_not_when_it_is_requeued() {
        let run = |id| Running { started: START + HOUR, ..(*running(id, "node", None)).clone() };
        let (mut submissions, mut before) = (Submissions::default(), Vec::new());
        let mut list = |submissions: &mut Submissions, ids: &[&'static str], minute| {
            let after: Vec<Job> = ids.iter().map(|id| run(id).job).collect();
            submissions.follow(&std::mem::replace(&mut before, after.clone()), &after, START + MINUTE * minute);
        };
        list(&mut submissions, &["a", "b", "7"], 0);
        list(&mut submissions, &["c", "7", "b"], 1);
        assert_eq!([run("a"), run("7_3")].map(|run| submissions.take(&run)), [START; 2]);
        submissions.forget_departed(0);
        list(&mut submissions, &["c", "a"], 2);
        list(&mut submissions, &[], 3);
        let times = ["a", "b", "c", "unseen"].map(|id| submissions.take(&run(id)) - START);
        assert_eq!(times, [MINUTE * 2, Duration::ZERO, MINUTE, HOUR]);
    }
}
