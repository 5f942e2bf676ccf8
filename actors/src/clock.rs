//! The time of day, moved only by tokio's clock: it never jumps, and it follows a paused runtime.

use std::time::SystemTime;

use nodetide_planner::Time;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Time,
    started: Instant,
}

impl Clock {
    pub fn system() -> Self {
        Self::starting_at(Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    pub fn starting_at(origin: Time) -> Self {
        Self { origin, started: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.origin + self.started.elapsed()
    }

    pub async fn sleep_until(&self, time: Time) {
        // A timer, even one that is due, would wait for the next tick.
        if self.now() >= time {
            return;
        }
        match self.started.checked_add(time - self.origin) {
            Some(instant) if time != Time::NEVER => tokio::time::sleep_until(instant).await,
            _ => std::future::pending().await,
        }
    }
}
