//! The dashboard's charts, drawn by the code that draws the `simulate` report's.

use std::ops::Range;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{Html, Response};
use nodetide_planner::{Money, Time};
use nodetide_pool::{Sample, Snapshot};

use crate::http::api::history::Span;
use crate::http::backend::{Backend, Board, Problem};
use crate::http::status::{runs_out, word};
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
        let pool = self.peaks(|it| it.nodes.map(u64::from));
        let busy = self.peaks(|it| it.busy.map(u64::from));
        let series = [("in the pool", "area pool", &pool[..]), ("busy", "area used", &busy)];
        self.under_cap("Nodes", &series, snapshot.limits.max_nodes.into())
    }

    fn queue(&self) -> Chart {
        let (running, waiting) =
            (self.peaks(|it| it.running.map(u64::from)), self.peaks(|it| it.waiting.map(u64::from)));
        let series = [("running", "area used", &running[..]), ("waiting", "line demand", &waiting)];
        Chart::over_time("Jobs", &TimeAxis::UntilNow(self.span_s()), &series)
    }

    fn price(&self, snapshot: &Snapshot) -> Chart {
        let unit = Money::from_billionths(1).as_f64();
        let price: Vec<f64> = self.peaks(|it| it.price.map(Money::billionths)).iter().map(|peak| peak * unit).collect();
        self.under_cap("Price per hour", &[("the pool", "area used", &price)], snapshot.limits.max_total_price.as_f64())
    }

    /// The samples give the curve its shape, and the daemon's exact figure its height.
    fn spend(&self, snapshot @ Snapshot { spending, time_zone, .. }: &Snapshot) -> Chart {
        let price = self.steps(|it| it.price.map(Money::billionths));
        let area =
            |until: Time| price.mean_within(&(self.shown.start..until)) * (until - self.shown.start).as_secs_f64();
        let (spent, whole) = (spending.spent.as_f64(), area(self.now).max(f64::MIN_POSITIVE));
        let (name, end, last) = match runs_out(snapshot).zip(spending.budget.as_ref()) {
            Some((end, budget)) => ("at this pace", end, budget.amount.as_f64()),
            None => ("forecast", self.shown.end, spending.forecast.as_f64()),
        };
        let toward_end =
            |time: Time| spent + (last - spent) * (time - self.now).div_duration_f64(end - self.now).min(1.0);
        let (past, ahead): (Vec<f64>, Vec<f64>) = (self.slices())
            .map(|slice| {
                let past = if slice.start <= self.now { spent * (area(slice.end) / whole) } else { f64::NAN };
                (past, if slice.end > self.now && slice.start < end { toward_end(slice.end) } else { f64::NAN })
            })
            .unzip();
        let budget = spending.budget.as_ref().map(|budget| [budget.amount.as_f64()]);
        let mut series = vec![(name, "area pool", &ahead[..]), ("spent", "area used", &past)];
        series.extend(budget.as_ref().map(|budget| ("budget", "line cap", &budget[..])));
        let dates = TimeAxis::Dates(self.shown.clone(), time_zone.clone());
        Chart::over_time(&format!("Spend over the {}", word(spending.per)), &dates, &series)
    }

    fn under_cap(&self, title: &str, series: &[Values<'_>], cap: f64) -> Chart {
        let (peak, cap) = (series[0].2.iter().copied().fold(0.0, f64::max), [cap]);
        let mut series = series.to_vec();
        // A cap far above the peak would flatten the rest.
        series.extend((peak == 0.0 || cap[0] <= peak * 10.0).then_some(("cap", "line cap", &cap[..])));
        Chart::over_time(title, &TimeAxis::UntilNow(self.span_s()), &series)
    }

    /// Not a number for a slice of which nothing is known.
    fn peaks(&self, level: impl Fn(&Sample) -> Option<u64>) -> Vec<f64> {
        let (steps, known) = (self.steps(&level), self.steps(|sample| level(sample).map(|_| 1)));
        self.slices()
            .map(|slice| if known.peak_within(&slice) > 0.0 { steps.peak_within(&slice) } else { f64::NAN })
            .collect()
    }

    fn steps(&self, level: impl Fn(&Sample) -> Option<u64>) -> Steps {
        let ends = self.samples.iter().skip(1).map(|next| next.at).chain([self.now]);
        Steps::of(self.samples.iter().zip(ends).filter_map(|(sample, end)| Some((sample.at..end, level(sample)?))))
    }

    fn slices(&self) -> impl Iterator<Item = Range<Time>> {
        let edge = |slice| self.shown.start + (self.shown.end - self.shown.start) * slice / SLICES;
        (0..SLICES).map(move |slice| edge(slice)..edge(slice + 1))
    }

    fn span_s(&self) -> f64 {
        (self.shown.end - self.shown.start).as_secs_f64()
    }
}
