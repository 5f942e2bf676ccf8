//! The time of day, read once and then counted on, so that setting the machine's clock moves no deadline.

use std::time::{Duration, SystemTime};

use nodetide_planner::Time;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

/// Instances are billed while this machine sleeps, so that time counts too.
#[cfg(target_os = "linux")]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const UPTIME: ClockId = ClockId::Monotonic;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Time,
    started: Start,
}

#[derive(Clone, Copy, Debug)]
enum Start {
    Uptime(Duration),
    Runtime(Instant),
}

fn uptime() -> Duration {
    clock_gettime(UPTIME).try_into().unwrap_or_default()
}

impl Clock {
    pub fn system() -> Self {
        let origin = Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { origin, started: Start::Uptime(uptime()) }
    }

    /// It follows tokio's clock, also a paused one.
    pub fn starting_at(origin: Time) -> Self {
        Self { origin, started: Start::Runtime(Instant::now()) }
    }

    pub fn now(&self) -> Time {
        self.origin
            + match self.started {
                Start::Uptime(started) => uptime() - started,
                Start::Runtime(started) => started.elapsed(),
            }
    }

    pub async fn sleep_until(&self, time: Time) {
        match time - self.now() {
            _ if time == Time::NEVER => std::future::pending().await,
            // A timer, even one that is due, would wait for the next tick.
            Duration::ZERO => {}
            wait => tokio::time::sleep(wait).await,
        }
    }
}
