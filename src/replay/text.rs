//! The summary in words, which the terminal and the report share.

use std::io::{self, Write};

use nodetide_planner::{counted, with_thousands};
use rustc_hash::FxHashMap;

use super::Summary;
use super::format::{money, number, percent, time};
use crate::columns::plain_table;
use crate::table::printable;
use crate::trace::Trace;

const REASONS_SHOWN: usize = 10;
pub(super) const CAP_COLUMNS: [&str; 7] =
    ["Cap per hour", "Bill", "Mean wait", "95% within", "Longest wait", "Peak per hour", "Jobs not run"];

pub(super) struct Figure {
    pub name: &'static str,
    pub value: String,
    pub detail: String,
}

pub fn write(out: &mut impl Write, summaries: &[&Summary], trace: &Trace) -> io::Result<()> {
    if let [summary] = summaries {
        for Figure { name, value, detail } in figures(summary) {
            writeln!(out, "{name:<11}{value:>13}   {detail}")?;
        }
    } else {
        writeln!(out, "{}", plain_table(&CAP_COLUMNS, summaries.iter().map(|summary| cap_row(summary)), 0))?;
    }
    for summary in summaries {
        let title = if summaries.len() > 1 { format!("Not run under {}", cap(summary)) } else { "Not run".into() };
        write_list(out, &title, &problems(summary))?;
    }
    trace_notes(trace).iter().try_for_each(|(title, notes)| write_list(out, title, notes))
}

pub fn write_list(out: &mut impl Write, title: &str, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{title}:")?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))
}

/// A line for each of the commonest reasons, from each job's id and reason.
pub fn by_reason<'a>(jobs: impl Iterator<Item = (&'a str, String)>) -> Vec<String> {
    let mut groups: FxHashMap<String, (usize, &str)> = FxHashMap::default();
    jobs.for_each(|(id, reason)| groups.entry(reason).or_insert((0, id)).0 += 1);
    let mut groups: Vec<_> = groups.into_iter().map(|(reason, (jobs, first))| (jobs, first, reason)).collect();
    groups.sort_unstable_by(|one, other| other.0.cmp(&one.0).then(one.1.cmp(other.1)));
    let others: usize = groups.iter().skip(REASONS_SHOWN).map(|(jobs, ..)| jobs).sum();
    let lines = groups.iter().take(REASONS_SHOWN).map(|(jobs, first, reason)| match jobs {
        1 => format!("job {first}: {reason}"),
        _ => format!("job {first} and {} more: {reason}", with_thousands(jobs - 1)),
    });
    lines
        .chain((others > 0).then(|| format!("{} for other reasons: --json lists all", counted(others, "job"))))
        .collect()
}

pub(super) fn figures(summary: &Summary) -> [Figure; 6] {
    let Summary { waits, used, .. } = summary;
    let figure = |name, value, detail| Figure { name, value, detail };
    let other_use = [("memory", used.memory), ("GPUs", used.gpus)];
    let other_use: Vec<_> =
        other_use.iter().filter_map(|(name, share)| Some(format!("{name} {}", percent((*share)?)))).collect();
    let [median, p95, max] = [waits.median_wait_s, waits.p95_wait_s, waits.max_wait_s].map(time);
    let node_cap = summary.max_nodes.map_or(String::new(), |cap| format!(" of at most {cap}"));
    [
        figure(
            "Jobs run",
            with_thousands(summary.jobs_run),
            format!("of {}, over {}", with_thousands(summary.jobs), time(summary.span_s)),
        ),
        figure("Bill", money(summary.bill), format!("for {}", counted(summary.nodes_created, "node"))),
        figure(
            "Node hours",
            number(summary.node_hours, 1),
            format!("peak {}{node_cap}", counted(summary.peak_nodes, "node")),
        ),
        figure("Peak price", money(summary.peak_price), format!("per hour, under {}", cap(summary))),
        figure("CPU use", used.cpus.map_or("none".into(), percent), other_use.join(", ")),
        figure("Mean wait", time(waits.mean_wait_s), format!("median {median}, 95% within {p95}, longest {max}")),
    ]
}

pub(super) fn cap(summary: &Summary) -> String {
    summary.max_total_price.map_or("no cap".into(), |cap| format!("a cap of {cap}"))
}

pub(super) fn cap_row(summary: &Summary) -> [String; 7] {
    [
        summary.max_total_price.map_or("none".into(), |cap| cap.to_string()),
        money(summary.bill),
        time(summary.waits.mean_wait_s),
        time(summary.waits.p95_wait_s),
        time(summary.waits.max_wait_s),
        money(summary.peak_price),
        with_thousands(summary.jobs - summary.jobs_run),
    ]
}

pub(super) fn problems(summary: &Summary) -> Vec<String> {
    let mut lines = by_reason(summary.never_ran.iter().map(|job| (job.id.as_str(), job.reason.clone())));
    lines.extend(summary.stalled.then(|| "the replay was cut off: jobs still waited or nodes still idled".to_owned()));
    lines
}

pub(super) fn trace_notes(trace: &Trace) -> [(&'static str, Vec<String>); 2] {
    [("Rows left out", &trace.skipped), ("Rows used with an assumption", &trace.assumed)]
        .map(|(title, tallies)| (title, tallies.iter().map(ToString::to_string).collect()))
}
