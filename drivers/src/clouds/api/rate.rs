//! Token buckets, one for each kind of call that a cloud limits.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

/// A kind of call, and the rate that the cloud documents for it. `[cloud.rates]` overrides that by `name`.
#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    pub rate: Rate,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub burst: u32,
    pub per_second: f64,
}

impl Call {
    pub const fn new(name: &'static str, burst: u32, per_second: f64) -> Self {
        Self { name, rate: Rate { burst, per_second } }
    }
}

pub(super) struct Bucket {
    rate: Rate,
    /// Below zero while callers wait their turn.
    tokens: f64,
    counted: Instant,
    paused_until: Instant,
}

impl Bucket {
    pub fn full(rate: Rate, now: Instant) -> Self {
        Self { rate, tokens: rate.burst.into(), counted: now, paused_until: now }
    }

    /// How long to wait for `count` tokens. If that is past `patience` it is the error, and none are taken.
    pub fn take(&mut self, count: u32, now: Instant, patience: Duration) -> Result<Duration, Duration> {
        let earned = (now - self.counted).as_secs_f64() * self.rate.per_second;
        (self.tokens, self.counted) = ((self.tokens + earned).min(self.rate.burst.into()), now);
        let lacking = (f64::from(count.min(self.rate.burst)) - self.tokens).max(0.0);
        let wait = Duration::from_secs_f64(lacking / self.rate.per_second).max(self.paused_until - now);
        if wait > patience {
            return Err(wait);
        }
        self.tokens -= f64::from(count);
        Ok(wait)
    }

    pub fn give_back(&mut self, count: u32) {
        self.tokens += f64::from(count);
    }

    /// The cloud's own bucket is empty: others use the account too.
    pub fn pause(&mut self, now: Instant, retry_after: Option<Duration>) {
        (self.tokens, self.counted) = (self.tokens.min(0.0), now);
        self.paused_until = self.paused_until.max(now + retry_after.unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let now = Instant::now();
        let mut bucket = Bucket::full(Rate { burst: 2, per_second: 2.0 }, now);
        let waits: Vec<_> = (0..6).map(|_| bucket.take(1, now, SECOND)).collect();
        let zero = Ok(Duration::ZERO);
        assert_eq!(waits, [zero, zero, Ok(SECOND / 2), Ok(SECOND), Err(SECOND * 3 / 2), Err(SECOND * 3 / 2)]);

        let later = now + SECOND * 100;
        assert_eq!(bucket.take(2, later, SECOND), zero);
        assert_eq!(bucket.take(1, later, SECOND), Ok(SECOND / 2), "idle time saves up no more than the burst");
    }

    #[test]
    fn throttling_empties_the_bucket_and_is_waited_out() {
        let now = Instant::now();
        let mut bucket = Bucket::full(Rate { burst: 100, per_second: 1.0 }, now);
        bucket.pause(now, None);
        assert_eq!(bucket.take(1, now, SECOND), Ok(SECOND));
        bucket.pause(now, Some(SECOND * 9));
        assert_eq!(bucket.take(1, now, SECOND), Err(SECOND * 9));
    }
}
