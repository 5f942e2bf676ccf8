//! The report: one page that needs no script and no network.

use askama::Template;
use nodetide_planner::with_thousands;

use super::chart::Chart;
use super::format::{money, number, percent};
use super::text::{self, CAP_COLUMNS, Figure};
use super::timeline::Load;
use super::{Summary, Timeline};
use crate::trace::Trace;

const SIZES_SHOWN: usize = 10;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    name: &'a str,
    comparison: Option<(Chart, Grid)>,
    sections: Vec<Section>,
    notes: [(&'static str, Vec<String>); 2],
}

struct Section {
    cap: String,
    figures: [Figure; 6],
    charts: Vec<Chart>,
    sizes: Grid,
    problems: Vec<String>,
}

struct Grid {
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

/// `name` is the trace's. There is one of `replays` for each cap.
pub fn render(name: &str, replays: &[(&Summary, &Timeline)], trace: &Trace) -> askama::Result<String> {
    let comparison = (replays.len() > 1).then(|| compare(replays.iter().map(|(summary, _)| *summary)));
    let sections = replays.iter().map(|(summary, timeline)| section(summary, timeline)).collect();
    Page { name, comparison, sections, notes: text::trace_notes(trace) }.render()
}

fn compare<'a>(summaries: impl Iterator<Item = &'a Summary>) -> (Chart, Grid) {
    let (points, rows): (Vec<_>, _) = summaries
        .map(|summary| {
            let row = text::cap_row(summary);
            ((row[0].clone(), summary.waits.mean_wait_s, summary.bill.as_f64()), row.to_vec())
        })
        .unzip();
    (
        Chart::against_time("The bill against the mean wait, which is on a log scale", "a cap per hour", &points),
        Grid { header: &CAP_COLUMNS, rows },
    )
}

fn section(summary: &Summary, timeline: &Timeline) -> Section {
    let load = |title, load: &Load| {
        let series = [
            ("in the pool", "area pool", &load.pool[..]),
            ("in use", "area used", &load.running),
            ("wanted, by running and waiting jobs", "line demand", &load.demand),
        ];
        Chart::over_time(title, summary.span_s, &series)
    };
    let mut charts = vec![load("CPUs", &timeline.cpus)];
    charts.extend(summary.used.gpus.map(|_| load("GPUs", &timeline.gpus)));
    charts.push(spend(summary, timeline));
    charts.push(Chart::bars("Waits, from submit to start", "jobs", &timeline.waits));
    Section {
        cap: text::cap(summary),
        figures: text::figures(summary),
        charts,
        sizes: sizes(summary),
        problems: text::problems(summary),
    }
}

fn spend(summary: &Summary, timeline: &Timeline) -> Chart {
    // A cap far above the peak would flatten the rest.
    let cap = summary.max_total_price.filter(|cap| *cap <= summary.peak_price * 10).map(|cap| [cap.as_f64()]);
    let mut series = vec![("peak", "area pool", &timeline.peak_price[..]), ("mean", "area used", &timeline.mean_price)];
    series.extend(cap.as_ref().map(|cap| ("cap", "line cap", &cap[..])));
    Chart::over_time("Spend per hour", summary.span_s, &series)
}

fn sizes(summary: &Summary) -> Grid {
    let rows = summary.sizes.iter().take(SIZES_SHOWN).map(|size| {
        let share = size.bill.as_f64() / summary.bill.as_f64().max(f64::MIN_POSITIVE);
        vec![
            size.size.to_string(),
            with_thousands(size.nodes),
            number(size.node_hours, 1),
            money(size.bill),
            percent(share),
        ]
    });
    Grid { header: &["Size", "Nodes", "Node hours", "Bill", "Share"], rows: rows.collect() }
}
