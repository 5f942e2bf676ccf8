//! When a poller next looks: when the pool asks, as far as the cost of looking allows.

use std::time::Duration;

use nodetide_planner::Time;

/// Listings may take one part in this many of the time, so that a large queue does not wear out its controller.
const DUTY_DIVISOR: u32 = 20;
/// How far ahead of that share a burst of looks may run, and the longest that one costly listing postpones the next.
const DUTY_CREDIT: Duration = Duration::from_secs(5);
const LONGEST_DEBT: Duration = Duration::from_secs(30);
/// Ahead of an expected moment, each wait is this share of what is left.
const APPROACH_DIVISOR: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PollRequest {
    /// A decision waits for a listing begun at or after this.
    pub needed_after: Time,
    pub cadence: Cadence,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cadence {
    Fixed(Duration),
    /// Often around the moments when something is expected, and rarely far from them.
    Around {
        moments: Vec<Time>,
        shortest: Duration,
        longest: Duration,
        fade_divisor: u32,
    },
}

impl Cadence {
    /// The wait after a look at `time`.
    fn period(&self, time: Time) -> Duration {
        match self {
            Self::Fixed(period) => *period,
            Self::Around { moments, shortest, longest, fade_divisor } => {
                let next = moments.partition_point(|&moment| moment <= time);
                let ahead = moments.get(next).map(|&moment| (moment - time) / APPROACH_DIVISOR);
                let behind = moments[..next].last().map(|&moment| (time - moment) / *fade_divisor);
                ahead.into_iter().chain(behind).fold(*longest, Duration::min).max(*shortest)
            }
        }
    }

    /// The first look after `last` that is not before `change`.
    pub fn next(&self, last: Time, change: Time) -> Time {
        let mut look = last;
        loop {
            let period = self.period(look).max(Duration::from_millis(1));
            look = look + period;
            if look >= change {
                return look;
            }
            if self.is_steady_from(look, period) {
                let (gap, period) = (change.as_millis() - look.as_millis(), period.as_millis() as u64);
                return look + Duration::from_millis(gap.next_multiple_of(period));
            }
        }
    }

    fn is_steady_from(&self, time: Time, period: Duration) -> bool {
        match self {
            Self::Fixed(_) => true,
            Self::Around { moments, longest, .. } => {
                period >= *longest && self.period(time) >= *longest && moments.last().is_none_or(|&last| last <= time)
            }
        }
    }

    pub fn longest(&self) -> Duration {
        match self {
            Self::Fixed(longest) | Self::Around { longest, .. } => *longest,
        }
    }

    /// What the back-off after a failed poll doubles.
    pub fn base(&self) -> Duration {
        match self {
            Self::Fixed(period) => *period,
            Self::Around { .. } => Duration::from_millis(250),
        }
    }
}

/// A leaky bucket of time spent listing.
#[derive(Clone, Copy, Debug, Default)]
pub struct DutyCycle {
    paid_off: Time,
}

impl DutyCycle {
    pub fn spend(&mut self, began: Time, ended: Time) {
        self.paid_off =
            (self.paid_off.max(began) + (ended - began) * DUTY_DIVISOR).min(ended + DUTY_CREDIT + LONGEST_DEBT);
    }

    pub fn earliest(self) -> Time {
        self.paid_off - DUTY_CREDIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::from_millis(seconds * 1000)
    }

    fn around(moment: u64) -> Cadence {
        let (shortest, longest) = (Duration::from_secs(1), Duration::from_secs(30));
        Cadence::Around { moments: vec![at(moment)], shortest, longest, fade_divisor: 10 }
    }

    #[test]
    fn looks_are_rare_early_in_a_boot_and_frequent_near_its_end() {
        let periods = [0, 80, 100, 200, 5000].map(|time| around(100).period(at(time)).as_secs());
        assert_eq!(periods, [25, 5, 1, 10, 30]);
    }

    #[test]
    fn skipping_looks_lands_on_the_look_that_would_have_come() {
        let cadence = around(100);
        for change in (1..3000).step_by(37).map(at) {
            let mut look = at(0);
            while look < change {
                look = cadence.next(look, look);
            }
            assert_eq!(cadence.next(at(0), change), look);
        }
    }

    #[test]
    fn costly_listings_take_a_twentieth_of_the_time() {
        let (mut duty, mut now, mut listings) = (DutyCycle::default(), at(1000), 0);
        while now < at(1600) {
            duty.spend(now, now + Duration::from_millis(300));
            now = duty.earliest().max(now + Duration::from_millis(300));
            listings += 1;
        }
        assert!((100..=102).contains(&listings), "{listings}");
    }
}
