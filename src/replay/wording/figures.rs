//! The headline figures of one replay, and the warnings that belong beside them.

use nodetide_planner::{counted, with_thousands};

use crate::replay::format::{money, number, percent, time, zoned};
use crate::replay::study::Study;
use crate::replay::summary::{Coverage, Summary};

pub struct Figure {
    pub name: &'static str,
    pub value: String,
    pub detail: String,
    pub warnings: Vec<String>,
}

/// What the history is, and what it was replayed with.
pub fn introduction(study: &Study) -> String {
    let (trace, zone) = (&study.trace, &study.brief.settings.spend.calendar.time_zone);
    let ends = [trace.jobs[0].at, trace.end()].map(|end| zoned(end, zone).strftime("%-d %b %Y").to_string());
    let dates = match &ends {
        _ if !trace.is_dated => String::new(),
        [first, last] if first == last => format!(", on {first}"),
        [first, last] => format!(", from {first} to {last}"),
    };
    let (jobs, length) = (counted(trace.jobs.len(), "job"), time(trace.length().as_secs_f64()));
    format!("The history holds {jobs} over {length}{dates}. Sizes and prices are from {}.", study.brief.sizes_name)
}

pub fn of(study: &Study, summary: &Summary) -> Vec<Figure> {
    let Summary { waits, used, coverage, .. } = summary;
    let figure = |name, value, detail| Figure { name, value, detail, warnings: Vec::new() };
    let other_use = [("memory", used.memory), ("GPUs", used.gpus)];
    let other_use: Vec<_> =
        other_use.iter().filter_map(|(name, share)| Some(format!("{name} {}", percent((*share)?)))).collect();
    let node_cap = summary.max_nodes.map_or(String::new(), |cap| format!(" of at most {cap}"));
    let budget = budget(study).map_or(String::new(), |budget| format!(", under {budget}"));
    let nodes = format!("for {}{budget}", counted(summary.nodes_created, "node"));
    let pace = format!("at the pace of these {}{}", time(summary.paid_span_s), partial(summary));
    let [median, p95, max] = [waits.median_wait_s, waits.p95_wait_s, waits.max_wait_s].map(time);
    let not_run = with_thousands(summary.jobs - summary.jobs_run);
    let wait = match summary.jobs_run {
        0 => figure("Mean wait", "unknown".into(), "no job ran".into()),
        run => Figure {
            warnings: Vec::from_iter(
                (run < summary.jobs).then(|| format!("Jobs that never ran ({not_run}) are not counted.")),
            ),
            ..figure("Mean wait", time(waits.mean_wait_s), format!("median {median}, 95% within {p95}, longest {max}"))
        },
    };
    let ran = format!("of {}; the replay took {}", with_thousands(summary.jobs), time(summary.span_s));
    let peak = format!("peak {}{node_cap}", counted(summary.peak_nodes, "node"));
    let figures = [
        Some(Figure { warnings: warnings(coverage, summary), ..figure("Bill", money(summary.bill), nodes) }),
        summary.per_month.map(|bill| figure("A month", money(bill), pace)),
        Some(wait),
        Some(figure("Jobs run", with_thousands(summary.jobs_run), ran)),
        Some(figure("Node hours", number(summary.node_hours, 1), peak)),
        Some(figure("Peak price", money(summary.peak_price), format!("per hour, under {}", cap(summary)))),
        Some(figure("CPU use", used.cpus.map_or("none".into(), percent), other_use.join(", "))),
    ];
    figures.into_iter().flatten().collect()
}

/// Why the bill is not that of the whole history as it was.
fn warnings(coverage: &Coverage, summary: &Summary) -> Vec<String> {
    let not_run = summary.jobs - summary.jobs_run;
    let warnings = [
        (not_run > 0)
            .then(|| format!("It leaves out {} that never ran: {}.", counted(not_run, "job"), left_out(coverage))),
        (coverage.rows_lost > 0.0).then(|| {
            format!("It leaves out {} of the file's jobs, whose rows could not be used.", percent(coverage.rows_lost))
        }),
        (coverage.memory_assumed > 0.0).then(|| {
            format!("Memory is assumed for {} of the jobs: see --memory-per-cpu.", percent(coverage.memory_assumed))
        }),
    ];
    warnings.into_iter().flatten().collect()
}

fn left_out(coverage: &Coverage) -> String {
    let cpus = format!("{} of the CPU hours", percent(coverage.cpu_hours_not_run));
    match coverage.gpu_hours_not_run {
        0.0 => cpus,
        gpus => format!("{cpus} and {} of the GPU hours", percent(gpus)),
    }
}

/// What to add to a figure that is drawn from the bill of only part of the work.
pub fn partial(summary: &Summary) -> String {
    let coverage = &summary.coverage;
    let parts = [
        (summary.jobs_run < summary.jobs).then(|| left_out(coverage)),
        (coverage.rows_lost > 0.0).then(|| format!("{} of the file's jobs", percent(coverage.rows_lost))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { String::new() } else { format!(" (without {})", parts.join(", and without ")) }
}

pub fn cap(summary: &Summary) -> String {
    summary.max_total_price.map_or("no cap".into(), |cap| format!("a cap of {cap}"))
}

fn budget(study: &Study) -> Option<String> {
    let spend = &study.brief.settings.spend;
    spend.budget.map(|budget| format!("a budget of {} a {}", budget.amount, spend.calendar.per))
}
