//! A quantity over time that is the sum of amounts, each lasting for a span.

use std::ops::Range;

use nodetide_planner::Time;

pub struct Steps {
    /// Each level holds from its time until the next one's. The last is zero.
    levels: Vec<(Time, u128)>,
}

impl Steps {
    pub fn of(spans: impl Iterator<Item = (Range<Time>, u64)>) -> Self {
        let edges =
            |(span, amount): (Range<Time>, u64)| [(span.start, i128::from(amount)), (span.end, -i128::from(amount))];
        let mut changes: Vec<_> = spans.filter(|(span, _)| !span.is_empty()).flat_map(edges).collect();
        changes.sort_unstable_by_key(|(at, _)| *at);
        let mut level = 0;
        let settle = |moment: &[(Time, i128)]| {
            level += moment.iter().map(|(_, change)| change).sum::<i128>();
            (moment[0].0, level.unsigned_abs())
        };
        Self { levels: changes.chunk_by(|one, next| one.0 == next.0).map(settle).collect() }
    }

    pub fn peak(&self) -> u64 {
        self.levels.iter().map(|(_, level)| *level).max().unwrap_or(0).try_into().unwrap_or(u64::MAX)
    }

    pub fn mean_within(&self, span: &Range<Time>) -> f64 {
        let area: f64 = self.pieces(span).map(|(seconds, level)| seconds * level).sum();
        if span.is_empty() { 0.0 } else { area / (span.end - span.start).as_secs_f64() }
    }

    pub fn peak_within(&self, span: &Range<Time>) -> f64 {
        self.pieces(span).map(|(_, level)| level).fold(0.0, f64::max)
    }

    /// The levels that touch `span`, each with its seconds there.
    pub(super) fn pieces(&self, span: &Range<Time>) -> impl Iterator<Item = (f64, f64)> {
        let first = self.levels.partition_point(|(at, _)| *at <= span.start).saturating_sub(1);
        self.levels[first..].windows(2).take_while(|pair| pair[0].0 < span.end).map(|pair| {
            let length = pair[1].0.min(span.end) - pair[0].0.max(span.start);
            (length.as_secs_f64(), pair[0].1 as f64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: u64, end: u64) -> Range<Time> {
        Time::from_millis(start)..Time::from_millis(end)
    }

    #[test]
    fn an_amount_that_ends_as_another_begins_does_not_add_to_it() {
        assert_eq!(Steps::of([(span(0, 10), 3), (span(10, 20), 4)].into_iter()).peak(), 4);
    }

    #[test]
    fn means_are_weighted_by_time() {
        let steps = Steps::of([(span(1000, 5000), 2), (span(4000, 9000), 8)].into_iter());
        assert_eq!(steps.mean_within(&span(3000, 7000)), 7.0);
        assert_eq!(steps.peak_within(&span(5000, 20_000)), 8.0);
        assert_eq!(steps.peak_within(&span(0, 1000)), 0.0);
    }
}
