//! The dashboard's charts, drawn by the code that draws the `simulate` report's.

use std::ops::Range;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{Html, Response};
use nodetide_actors::{Sample, Snapshot};
use nodetide_planner::{Money, Time};

use crate::http::api::history::Span;
use crate::http::backend::{Backend, Board, Problem};
use crate::http::status::word;
use crate::replay::{Chart, Steps, TimeAxis, Values};

const SLICES: u32 = 180;

#[derive(Template)]
#[template(ext = "html", source = "{% for chart in charts %}{{ chart|safe }}{% endfor %}")]
struct Fragment {
    charts: [Chart; 4],
}

pub async fn charts(State(backend): State<Backend>, Query(span): Query<Span>) -> Result<Response, Problem> {
    let span = span.length()?;
    let draw = move |board: &Board| {
        let (snapshot, now) = (board.snapshot(), board.clock.now());
        let recent = Past::recall(board, now - span..now, now)?;
        let period = Past::recall(board, snapshot.spending.from..snapshot.spending.until, now)?;
        let charts = [recent.pool(&snapshot), recent.queue(), recent.price(&snapshot), period.spend(&snapshot)];
        Fragment { charts }.render().map(Html).map_err(Problem::internal)
    };
    backend.answer(draw).await
}

struct Past {
    shown: Range<Time>,
    now: Time,
    samples: Vec<Sample>,
}

impl Past {
    fn recall(board: &Board, shown: Range<Time>, now: Time) -> Result<Self, Problem> {
        Ok(Self { samples: board.recall(|journal| journal.history(shown.start, now))?, shown, now })
    }

    fn pool(&self, snapshot: &Snapshot) -> Chart {
        let pool = self.peaks(|it| u64::from(it.booting + it.idle + it.busy + it.other));
        let busy = self.peaks(|it| it.busy.into());
        let series = [("in the pool", "area pool", &pool[..]), ("busy", "area used", &busy)];
        self.under_cap("Nodes", &series, snapshot.limits.max_nodes.into())
    }

    fn queue(&self) -> Chart {
        let (running, waiting) = (self.peaks(|it| it.running.into()), self.peaks(|it| it.waiting.into()));
        let series = [("running", "area used", &running[..]), ("waiting", "line demand", &waiting)];
        Chart::over_time("Jobs", &TimeAxis::UntilNow(self.span_s()), &series)
    }

    fn price(&self, snapshot: &Snapshot) -> Chart {
        let unit = Money::from_billionths(1).as_f64();
        let price: Vec<f64> = self.peaks(|it| it.price.billionths()).iter().map(|peak| peak * unit).collect();
        self.under_cap("Price per hour", &[("the pool", "area used", &price)], snapshot.limits.max_total_price.as_f64())
    }

    /// The samples give the curve its shape, and the daemon's exact figure its height.
    fn spend(&self, Snapshot { spending, .. }: &Snapshot) -> Chart {
        let (spent, forecast) = (spending.spent.as_f64(), spending.forecast.as_f64());
        let price = self.steps(|it| it.price.billionths());
        let area =
            |until: Time| price.mean_within(&(self.shown.start..until)) * (until - self.shown.start).as_secs_f64();
        let whole = area(self.now).max(f64::MIN_POSITIVE);
        let left = self.shown.end - self.now;
        let (past, ahead): (Vec<f64>, Vec<f64>) = (self.slices())
            .map(|slice| match slice.start <= self.now {
                true => (spent * (area(slice.end) / whole), f64::NAN),
                false => (f64::NAN, spent + (forecast - spent) * (slice.end - self.now).div_duration_f64(left)),
            })
            .unzip();
        let budget = spending.budget.as_ref().map(|budget| [budget.amount.as_f64()]);
        let mut series = vec![("spent", "area used", &past[..]), ("forecast", "area pool", &ahead)];
        series.extend(budget.as_ref().map(|budget| ("budget", "line cap", &budget[..])));
        Chart::over_time(&format!("Spend over the {}", word(spending.per)), &TimeAxis::Elapsed(self.span_s()), &series)
    }

    fn under_cap(&self, title: &str, series: &[Values<'_>], cap: f64) -> Chart {
        let (peak, cap) = (series[0].2.iter().copied().fold(0.0, f64::max), [cap]);
        let mut series = series.to_vec();
        // A cap far above the peak would flatten the rest.
        series.extend((peak == 0.0 || cap[0] <= peak * 10.0).then_some(("cap", "line cap", &cap[..])));
        Chart::over_time(title, &TimeAxis::UntilNow(self.span_s()), &series)
    }

    /// Not a number before the first sample, since nothing is known of that time.
    fn peaks(&self, level: impl Fn(&Sample) -> u64) -> Vec<f64> {
        let (steps, known_from) = (self.steps(level), self.samples.first().map_or(Time::NEVER, |first| first.at));
        self.slices().map(|slice| if slice.end > known_from { steps.peak_within(&slice) } else { f64::NAN }).collect()
    }

    fn steps(&self, level: impl Fn(&Sample) -> u64) -> Steps {
        let ends = self.samples.iter().skip(1).map(|next| next.at).chain([self.now]);
        Steps::of(self.samples.iter().zip(ends).map(|(sample, end)| (sample.at..end, level(sample))))
    }

    fn slices(&self) -> impl Iterator<Item = Range<Time>> {
        let edge = |slice| self.shown.start + (self.shown.end - self.shown.start) * slice / SLICES;
        (0..SLICES).map(move |slice| edge(slice)..edge(slice + 1))
    }

    fn span_s(&self) -> f64 {
        (self.shown.end - self.shown.start).as_secs_f64()
    }
}
