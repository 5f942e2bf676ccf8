//! The report: one page that needs no script and no network.

use std::ops::Range;

use askama::Template;
use nodetide_planner::Time;

use super::chart::{Chart, TimeAxis};
use super::format::percent;
use super::study::{Outcome, Study};
use super::summary::Summary;
use super::timeline::{Load, Timeline};
use super::wording::figures::{self, Figure};
use super::wording::{Section, answers, notes, tables};

const ROWS_SHOWN: usize = 10;
/// How every report begins, by which an earlier one is known.
pub const FIRST_LINE: &str = "<!doctype html>";

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    name: &'a str,
    introduction: String,
    comparison: Option<(Option<Chart>, Section)>,
    /// One for each cap. The answers are for the first.
    replays: Vec<Replayed>,
    answers: Vec<Section>,
    notes: Vec<Section>,
}

struct Replayed {
    cap: String,
    figures: Vec<Figure>,
    charts: Vec<Chart>,
    by_partition: Option<Section>,
    tables: Vec<Section>,
    by_day: Section,
}

pub fn render(study: &Study) -> askama::Result<String> {
    let page = Page {
        name: &study.brief.trace_name,
        introduction: figures::introduction(study),
        comparison: tables::caps(study).map(|table| (compare(&tables::compared(study)), table)),
        replays: study.by_cap.iter().filter_map(|outcome| replayed(study, outcome)).collect(),
        answers: answers::of(study, ROWS_SHOWN),
        notes: notes::of(study),
    };
    page.render().map(|page| page.trim_start().to_owned())
}

/// A cap under which nothing ran has no wait, and so no place on the chart.
fn compare(summaries: &[&Summary]) -> Option<Chart> {
    let point = |summary: &&Summary| {
        let mut label = summary.max_total_price.map_or("no cap".into(), |cap| format!("cap {}", cap.as_f64()));
        if summary.jobs_run < summary.jobs {
            label += &format!(", {} not run", percent(summary.coverage.cpu_hours_not_run));
        }
        (label, summary.waits.p95_wait_s, summary.bill.as_f64())
    };
    let ran: Vec<&Summary> = summaries.iter().copied().filter(|summary| summary.jobs_run > 0).collect();
    let (whole, partial): (Vec<&Summary>, Vec<_>) = ran.iter().partition(|summary| summary.jobs_run == summary.jobs);
    let groups = [
        ("every job ran", "dots used", whole.iter().map(point).collect()),
        ("some never ran, so the bill is too low", "dots cap", partial.iter().map(point).collect()),
    ];
    let axes = ["Bill", "95% of jobs start within (log scale)"];
    (!ran.is_empty()).then(|| Chart::against_time("The bill against the wait", axes, &groups))
}

fn replayed(study: &Study, Outcome { summary, timeline, .. }: &Outcome) -> Option<Replayed> {
    let timeline = timeline.as_ref()?;
    let mut tables = tables::costs(study, summary, ROWS_SHOWN);
    tables.extend((summary.jobs_run > 0).then(|| tables::waits(&timeline.waits)));
    Some(Replayed {
        cap: figures::cap(summary),
        figures: figures::of(study, summary),
        charts: if summary.nodes_created > 0 { charts(study, summary, timeline) } else { Vec::new() },
        by_partition: tables::by_partition(summary),
        tables,
        by_day: tables::by_day(summary),
    })
}

fn charts(study: &Study, summary: &Summary, timeline: &Timeline) -> Vec<Chart> {
    let zone = &study.brief.settings.spend.calendar.time_zone;
    let axis = |span: &Range<Time>| match study.trace.is_dated {
        true => TimeAxis::Dates(span.clone(), zone.clone()),
        false => TimeAxis::Elapsed((span.end - span.start).as_secs_f64()),
    };
    let times = axis(&timeline.span);
    let load = |title, load: &Load| {
        Chart::over_time(
            title,
            &times,
            &[("in the pool", "area pool", &load.pool), ("in use", "area used", &load.running)],
        )
    };
    let daily: Vec<f64> = summary.costs.by_day.iter().map(|day| day.bill.as_f64()).collect();
    // A cap far above the peak would flatten the rest.
    let cap = summary.max_total_price.filter(|cap| *cap <= summary.peak_price * 10).map(|cap| [cap.as_f64()]);
    let mut spend = vec![("peak", "area pool", &timeline.peak_price[..]), ("mean", "area used", &timeline.mean_price)];
    spend.extend(cap.as_ref().map(|cap| ("cap", "line cap", &cap[..])));
    let charts = [
        (daily.len() > 2)
            .then(|| Chart::over_time("Bill by day", &axis(&summary.costs.days), &[("a day", "area used", &daily)])),
        Some(Chart::over_time("Spend per hour", &times, &spend)),
        Some(load("CPUs", &timeline.cpus)),
        summary.used.gpus.map(|_| load("GPUs", &timeline.gpus)),
        // On a chart of its own, since a backlog can be a thousand times the pool.
        Some(Chart::over_time("Waiting jobs", &times, &[("waiting", "area demand", &timeline.waiting)])),
    ];
    charts.into_iter().flatten().collect()
}
