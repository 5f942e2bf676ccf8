//! How fresh each listing is, whether the listings agree, and when the next ones are needed.

mod cadence;
pub(crate) mod schedule;
mod status;

use std::time::Duration;

use nodetide_planner::Time;

pub use self::cadence::{Cadence, DutyCycle, PollRequest};
pub use self::status::SourceStatus;
use crate::Settings;

/// How long plans wait for the queue and the nodes to agree, which saves a plan for half of the picture.
const SYNC_PATIENCE: Duration = Duration::from_secs(1);

/// The queue, the cluster's nodes, or one cloud.
pub(crate) struct Source {
    /// As its poller last told it.
    pub status: SourceStatus,
    /// When the last listing that was taken in began.
    pub began: Option<Time>,
    /// A listing begun at or after this is needed.
    needed_after: Time,
}

impl Source {
    pub fn need_after(&mut self, time: Time) {
        self.needed_after = self.needed_after.min(time);
    }

    /// Returns whether the listing is the first.
    pub fn take_in(&mut self, began: Time) -> bool {
        if began >= self.needed_after {
            self.needed_after = Time::NEVER;
        }
        self.began.replace(began).is_none()
    }

    pub fn is_known(&self, now: Time) -> bool {
        self.began.is_some() && !self.status.is_unknown(now)
    }
}

/// The queue and the nodes are two listings, not one picture. Bought on a mismatch, a node is wasted: a job that has
/// started may still be listed as waiting, or the room that a job has left may not be listed yet. So a change in one
/// is followed by a look at the other, and nothing is bought in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ListingSync {
    Reached,
    /// For a listing begun at or after this.
    AwaitsNodes(Time),
    AwaitsQueue(Time),
}

pub(crate) struct Sources {
    pub queue: Source,
    pub nodes: Source,
    pub clouds: Vec<Source>,
    pub queue_changed: Time,
    /// The cluster has working nodes that are named like ours, and that no known instance explains.
    pub has_strays: bool,
    sync: ListingSync,
    /// A listing that came too early to count towards `sync` showed jobs starting.
    room_shrank_early: bool,
    /// After instances were found without a journal, nothing is bought until each cloud was listed after this.
    lag_ends: Option<Time>,
    was_troubled: bool,
}

impl Sources {
    pub fn new(settings: &Settings, now: Time) -> Self {
        let source = |name: &str| Source {
            status: SourceStatus::new(name.into(), settings.polling, now),
            began: None,
            needed_after: Time::NEVER,
        };
        Self {
            queue: source("queue"),
            nodes: source("nodes"),
            clouds: settings.rules.clouds.iter().map(|cloud| source(&format!("cloud:{}", cloud.name))).collect(),
            queue_changed: Time::default(),
            has_strays: false,
            sync: ListingSync::Reached,
            room_shrank_early: false,
            lag_ends: None,
            was_troubled: false,
        }
    }

    /// Of the queue, the nodes and each cloud, in that order.
    pub fn statuses(&self) -> impl Iterator<Item = &SourceStatus> {
        [&self.queue, &self.nodes].into_iter().chain(&self.clouds).map(|source| &source.status)
    }

    pub fn update(&mut self, statuses: impl Iterator<Item = SourceStatus>) {
        let sources = [&mut self.queue, &mut self.nodes].into_iter().chain(&mut self.clouds);
        sources.zip(statuses).for_each(|(source, status)| source.status = status);
    }

    /// Whether a source has failed or recovered, which matters even if its listing is the same as before.
    pub fn take_trouble_news(&mut self, now: Time) -> bool {
        let is_troubled = self.statuses().any(|status| status.has_failed() || status.is_unknown(now));
        std::mem::replace(&mut self.was_troubled, is_troubled) || is_troubled
    }

    /// Every source has been tried, and the queue and the nodes agree unless one of them cannot be had.
    pub fn has_first_picture(&self, now: Time) -> bool {
        let is_troubled = |source: &Source| source.status.has_failed() || source.status.is_unknown(now);
        self.statuses().all(|status| status.has_been_tried(now))
            && (self.sync == ListingSync::Reached || is_troubled(&self.queue) || is_troubled(&self.nodes))
    }

    pub fn holds_plans_until(&self) -> Option<Time> {
        match self.sync {
            ListingSync::Reached => None,
            ListingSync::AwaitsNodes(since) | ListingSync::AwaitsQueue(since) => Some(since + SYNC_PATIENCE),
        }
    }

    pub fn is_out_of_sync(&self, now: Time) -> bool {
        match self.sync {
            ListingSync::Reached => false,
            ListingSync::AwaitsNodes(_) => true,
            ListingSync::AwaitsQueue(_) => self.queue.is_known(now),
        }
    }

    pub fn await_nodes(&mut self, now: Time) {
        self.nodes.need_after(now.just_after());
        if self.sync == ListingSync::Reached {
            self.sync = ListingSync::AwaitsNodes(now.just_after());
        }
    }

    /// Returns whether this listing of the queue was awaited.
    pub fn sync_queue(&mut self, began: Time) -> bool {
        let was_awaited = matches!(self.sync, ListingSync::AwaitsQueue(since) if began >= since);
        if was_awaited {
            self.sync = ListingSync::Reached;
        }
        was_awaited
    }

    /// On a busy cluster every listing of the nodes is news, so taking each in would put off the agreement for ever.
    pub fn defers_nodes(&self) -> bool {
        let queue = &self.queue.status;
        matches!(self.sync, ListingSync::AwaitsQueue(since) if queue.in_flight >= Some(since) && !queue.has_failed())
    }

    pub fn sync_nodes(&mut self, began: Time, has_less_room: bool, has_waiting_jobs: bool, now: Time) {
        let has_less_room = has_less_room | std::mem::take(&mut self.room_shrank_early);
        match self.sync {
            ListingSync::AwaitsNodes(since) if began < since => self.room_shrank_early = has_less_room,
            _ if has_less_room && has_waiting_jobs => self.sync = ListingSync::AwaitsQueue(now.just_after()),
            ListingSync::AwaitsNodes(_) => self.sync = ListingSync::Reached,
            ListingSync::AwaitsQueue(_) | ListingSync::Reached => {}
        }
    }

    pub fn wait_out_lag(&mut self, until: Time) {
        self.lag_ends = self.lag_ends.max(Some(until));
    }

    /// Whether there may be instances of ours that neither the journal nor a listing has shown. If a later listing
    /// would settle that, it is asked for.
    pub fn may_miss_instances(&mut self, now: Time) -> bool {
        if let Some(lag_ends) = self.lag_ends {
            let is_behind = |cloud: &&mut Source| cloud.is_known(now) && cloud.began < Some(lag_ends);
            let mut behind = self.clouds.iter_mut().filter(is_behind).peekable();
            self.lag_ends = (behind.peek().is_some() || now < lag_ends).then_some(lag_ends);
            behind.for_each(|cloud| cloud.need_after(lag_ends));
        }
        self.lag_ends.is_some() || (self.has_strays && self.clouds.iter().any(|cloud| !cloud.is_known(now)))
    }
}

#[cfg(test)]
mod tests {
    use crate::fixtures::*;

    #[test]
    fn a_start_seen_in_a_listing_that_came_too_early_still_leads_to_a_look_at_the_queue() {
        let (mut sources, later) = (state().sources, START + SECOND);
        sources.await_nodes(START);
        sources.sync_nodes(START, true, true, later);
        sources.sync_nodes(later, false, true, later);
        assert!(sources.is_out_of_sync(later) && !sources.sync_queue(later));
        assert!(sources.sync_queue(later + SECOND) && !sources.is_out_of_sync(later + SECOND));
    }

    #[test]
    fn the_lag_after_a_lost_journal_ends_only_with_a_later_listing() {
        let mut sources = state().sources;
        sources.wait_out_lag(START + SECOND);
        assert!(sources.may_miss_instances(START + MINUTE));
        sources.clouds[0].take_in(START + MINUTE);
        assert!(!sources.may_miss_instances(START + MINUTE));
    }
}
