//! Tells each poller when the things that the daemon waits for are worth a look.

use std::time::Duration;

use nodetide_planner::Time;

use super::Daemon;
use super::members::Agreement;
use crate::NodeState;
use crate::ledger::{Progress, Task, Verb};
use crate::poller::{Rhythm, Wish};

const TICK: Duration = Duration::from_millis(1);
/// Between the listings that settle an unknown create, so that one fault does not explain them all.
const SETTLING_GAP: Duration = Duration::from_secs(5);

fn rhythm(fixed: Option<Duration>, mut moments: Vec<Time>, millis: (u64, u64), fade_divisor: u32) -> Rhythm {
    moments.sort_unstable();
    moments.dedup();
    let (shortest, longest) = (Duration::from_millis(millis.0), Duration::from_millis(millis.1));
    fixed.map_or(Rhythm::Around { moments, shortest: shortest.min(longest), longest, fade_divisor }, Rhythm::Fixed)
}

impl Daemon {
    pub(super) fn send_wishes(&mut self) {
        self.feeds.queue.post.wish(self.queue_wish());
        self.feeds.nodes.post.wish(self.nodes_wish());
        for cloud in 0..self.clouds.len() {
            self.feeds.clouds[cloud].post.wish(self.cloud_wish(cloud));
        }
    }

    /// Often while the queue moves, since a job's wait begins when it is submitted.
    fn queue_wish(&self) -> Wish {
        let firm = if let Agreement::AwaitsQueue(since) = self.agreement { since } else { Time::NEVER };
        let longest = if self.ledger.len() > 0 { 500 } else { 1000 };
        let calm = self.backlog_calm();
        Wish {
            firm,
            rhythm: rhythm(
                self.settings.polling.queue,
                vec![self.queue_changed],
                (calm.max(150), calm.max(longest)),
                600,
            ),
        }
    }

    /// Milliseconds. Behind a binding cap, the scheduler refills the nodes by itself and a new job changes little.
    fn backlog_calm(&self) -> u64 {
        self.last_plan
            .as_ref()
            .map_or(0, |plan| (2 * u64::from(plan.held_back).min(plan.queue.waiting.len() as u64)).min(20_000))
    }

    /// Often around the expected end of a boot. Jobs starting and ending show in the queue, which asks for a look.
    fn nodes_wish(&self) -> Wish {
        let boot = self.planner.boot_time().unwrap_or_default();
        let (mut firm, mut boots_end) = (self.feeds.nodes.wanted.min(self.relist), Vec::new());
        for (node, entry) in self.ledger.iter() {
            if entry.state == NodeState::Booting {
                boots_end.push(entry.accepted.max(node.created + boot));
            } else if let Some(Task { verb: Verb::Open | Verb::Drain, progress: Progress::Answered(at) }) = entry.task {
                firm = firm.min(at + TICK);
            }
        }
        if let Agreement::AwaitsNodes(since) = self.agreement {
            firm = firm.min(since);
        }
        let (shortest, longest) = (
            50 + boot.as_millis() as u64 / 100,
            if self.ledger.len() > 0 { self.backlog_calm().max(5000) } else { 30_000 },
        );
        Wish { firm, rhythm: rhythm(self.settings.polling.nodes, boots_end, (shortest, longest), 10) }
    }

    /// Rarely, but for instances that are going: they hold their share of the caps until they are seen gone.
    fn cloud_wish(&self, cloud: usize) -> Wish {
        let (feed, lag) = (&self.feeds.clouds[cloud], self.settings.clouds[cloud].listing_lag);
        let (mut firm, mut going, mut longest) = (feed.wanted, Vec::new(), 150_000);
        for (index, (node, entry)) in self.ledger.iter().enumerate().filter(|(_, (node, _))| node.cloud == cloud) {
            if entry.outage.is_some()
                || node.is_on_its_way()
                || node.size.is_some_and(|size| self.settings.rules.sizes[size].spot)
            {
                longest = 60_000;
            }
            let past_lag = entry.accepted + lag;
            if entry.missing {
                continue;
            } else if let Some(Task { verb: Verb::Destroy, progress: Progress::Answered(at) }) = entry.task {
                going.push(at);
                let repeat = entry.backoff.until;
                firm = firm.min(if entry.seen_in_cloud || feed.began >= Some(past_lag) {
                    repeat
                } else {
                    repeat.min(past_lag)
                });
            } else if entry.state == NodeState::Requested && entry.listed.is_none() && self.awaits_listings(index) {
                firm = firm.min(past_lag.max(feed.began.unwrap_or_default() + SETTLING_GAP.min(lag)));
            }
        }
        // A listing that has been made cannot be wished for again.
        let firm = feed.began.map_or(firm, |began| firm.max(began + TICK));
        Wish { firm, rhythm: rhythm(self.settings.polling.cloud, going, (250, longest), 2) }
    }
}
