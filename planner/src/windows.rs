//! Shutdown windows: the parts of a node's life in which it may retire for being idle.

use std::time::Duration;

/// How long a node of `age` must wait for an open window. `lengths` alternate closed and open, and repeat.
pub(crate) fn until_open(lengths: &[Duration], age: Duration) -> Duration {
    let cycle: u128 = lengths.iter().map(Duration::as_millis).sum();
    let Some(phase) = age.as_millis().checked_rem(cycle) else { return Duration::ZERO };
    let mut start = 0;
    for (index, length) in lengths.iter().enumerate().chain(lengths.iter().enumerate()) {
        let end = start + length.as_millis();
        if index % 2 == 1 && start < end && phase < end {
            return Duration::from_millis(start.saturating_sub(phase).try_into().unwrap_or(u64::MAX));
        }
        start = end;
    }
    Duration::ZERO
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_minutes(lengths: &[u64], until: u64) -> Vec<u64> {
        let lengths: Vec<_> = lengths.iter().map(|&minutes| Duration::from_mins(minutes)).collect();
        (0..until).filter(|&minute| until_open(&lengths, Duration::from_mins(minute)).is_zero()).collect()
    }

    #[test]
    fn windows_repeat() {
        assert_eq!(open_minutes(&[8, 2], 20), [8, 9, 18, 19]);
        assert_eq!(open_minutes(&[6, 3, 1], 20), [6, 7, 8, 16, 17, 18]);
    }

    #[test]
    fn each_open_window_has_its_own_length() {
        assert_eq!(open_minutes(&[10, 1, 10, 5], 27), [10, 21, 22, 23, 24, 25]);
    }

    #[test]
    fn the_wait_runs_into_the_next_cycle() {
        let lengths = [54, 5, 1].map(Duration::from_mins);
        assert_eq!(until_open(&lengths, Duration::from_mins(59)), Duration::from_mins(55));
    }

    #[test]
    fn without_windows_it_is_always_open() {
        assert_eq!(open_minutes(&[], 2), [0, 1]);
    }
}
