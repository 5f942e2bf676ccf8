//! Tells each poller when the things that the daemon waits for are worth a look.

use std::time::Duration;

use nodetide_planner::Time;

use super::Daemon;
use super::members::Agreement;
use crate::NodeState;
use crate::ledger::{Progress, Task, Verb};
use crate::poller::{Rhythm, Wish};

/// Between the listings that settle an unknown create, so that one fault does not explain them all.
const SETTLING_GAP: Duration = Duration::from_secs(5);

/// The waits between looks with "auto". After an expected moment, each is the time since then over `fade_divisor`.
#[derive(Clone, Copy)]
struct Pace {
    shortest: Duration,
    longest: Duration,
    fade_divisor: u32,
}

const QUEUE: Pace =
    Pace { shortest: Duration::from_millis(150), longest: Duration::from_millis(500), fade_divisor: 600 };
const NODES: Pace = Pace { shortest: Duration::from_millis(50), longest: Duration::from_secs(5), fade_divisor: 10 };
const CLOUD: Pace = Pace { shortest: Duration::from_millis(250), longest: Duration::from_secs(150), fade_divisor: 2 };
const QUEUE_OVER_EMPTY_POOL: Duration = Duration::from_secs(1);
const NODES_OF_EMPTY_POOL: Duration = Duration::from_secs(30);
/// While an instance may vanish: it is spot, booting or down.
const CLOUD_ON_GUARD: Duration = Duration::from_mins(1);
const CALM_PER_HELD_JOB: Duration = Duration::from_millis(2);
const LONGEST_CALM: Duration = Duration::from_secs(20);
/// The end of a long boot is not worth knowing as exactly as that of a short one.
const LOOKS_PER_BOOT: u32 = 100;

fn rhythm(fixed: Option<Duration>, mut moments: Vec<Time>, Pace { shortest, longest, fade_divisor }: Pace) -> Rhythm {
    moments.sort_unstable();
    moments.dedup();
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
        let longest = if self.ledger.len() > 0 { QUEUE.longest } else { QUEUE_OVER_EMPTY_POOL };
        let calm = self.backlog_calm();
        let pace = Pace { shortest: QUEUE.shortest.max(calm), longest: longest.max(calm), ..QUEUE };
        Wish { firm, rhythm: rhythm(self.settings.polling.queue, vec![self.queue_changed], pace) }
    }

    /// Behind a binding cap, the scheduler refills the nodes by itself and a new job changes little.
    fn backlog_calm(&self) -> Duration {
        let held = self.last_plan.as_ref().map_or(0, |plan| plan.held_back.min(plan.queue.waiting.len() as u32));
        (CALM_PER_HELD_JOB * held).min(LONGEST_CALM)
    }

    /// Often around the expected end of a boot. Jobs starting and ending show in the queue, which asks for a look.
    fn nodes_wish(&self) -> Wish {
        let boot = self.planner.boot_time().unwrap_or_default();
        let (mut firm, mut boots_end) = (self.feeds.nodes.wanted.min(self.relist), Vec::new());
        for (node, entry) in self.ledger.iter() {
            if entry.state == NodeState::Booting {
                boots_end.push(entry.accepted.max(node.created + boot));
            } else if let Some(Task { verb: Verb::Open | Verb::Drain, progress: Progress::Answered(at) }) = entry.task {
                firm = firm.min(at.just_after());
            }
        }
        if let Agreement::AwaitsNodes(since) = self.agreement {
            firm = firm.min(since);
        }
        let longest = if self.ledger.len() > 0 { NODES.longest.max(self.backlog_calm()) } else { NODES_OF_EMPTY_POOL };
        let pace = Pace { shortest: NODES.shortest + boot / LOOKS_PER_BOOT, longest, ..NODES };
        Wish { firm, rhythm: rhythm(self.settings.polling.nodes, boots_end, pace) }
    }

    /// Rarely, but for instances that are going: they hold their share of the caps until they are seen gone.
    fn cloud_wish(&self, cloud: usize) -> Wish {
        let (feed, lag) = (&self.feeds.clouds[cloud], self.settings.clouds[cloud].listing_lag);
        let (mut firm, mut going, mut pace) = (feed.wanted, Vec::new(), CLOUD);
        for (index, (node, entry)) in self.ledger.iter().enumerate().filter(|(_, (node, _))| node.cloud == cloud) {
            if entry.outage.is_some()
                || node.is_on_its_way()
                || node.size.is_some_and(|size| self.settings.rules.sizes[size].spot)
            {
                pace.longest = CLOUD_ON_GUARD;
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
            } else if self.awaits_listings(index) {
                firm = firm.min(past_lag.max(feed.began.unwrap_or_default() + SETTLING_GAP.min(lag)));
            }
        }
        // A listing that has been made cannot be wished for again.
        let firm = feed.began.map_or(firm, |began| firm.max(began.just_after()));
        Wish { firm, rhythm: rhythm(self.settings.polling.cloud, going, pace) }
    }
}
