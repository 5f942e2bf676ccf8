//! A study for a terminal or a program.

use std::io::{self, Write};

use serde::Serialize;

use super::answers::Alternative;
use super::answers::caps::CapAdvice;
use super::answers::commitment::Commitment;
use super::answers::requests::RightSizing;
use super::format::zoned;
use super::study::Study;
use super::summary::Summary;
use super::wording::figures::{self, Figure};
pub use super::wording::notes::by_reason;
use super::wording::{Section, answers, notes, tables};
use crate::columns::plain_table;
use crate::table::printable;
use crate::terminal::EscapedJson;
use crate::trace::Tallies;

const ROWS_SHOWN: usize = 5;
/// A longer history is shown by month.
const DAYS_SHOWN: usize = 31;

pub fn write(out: &mut impl Write, study: &Study) -> io::Result<()> {
    let main = &study.main().summary;
    writeln!(out, "{}", printable(&figures::introduction(study)))?;
    if let Some(caps) = tables::caps(study) {
        write_section(out, &caps)?;
        write!(out, "\nUnder {}:", figures::cap(main))?;
    }
    writeln!(out)?;
    for Figure { name, value, detail, warnings } in figures::of(study, main) {
        writeln!(out, "{name:<11}{value:>13}   {detail}")?;
        warnings.iter().try_for_each(|warning| writeln!(out, "{:>24}   {warning}", "warning:"))?;
    }
    let days = (2..=DAYS_SHOWN).contains(&main.costs.by_day.len()).then(|| tables::by_day(main));
    let costs = tables::by_partition(main).into_iter().chain(days).chain(tables::costs(study, main, ROWS_SHOWN));
    let mut sections = answers::of(study, ROWS_SHOWN).into_iter().chain(costs).chain(notes::of(study));
    sections.try_for_each(|section| write_section(out, &section))
}

fn write_section(out: &mut impl Write, Section { title, sentences, code, grid }: &Section) -> io::Result<()> {
    let table = grid.as_ref().map(|grid| {
        let rows = grid.rows.iter().map(|row| row.cells.iter().cloned());
        plain_table(&grid.header, rows, 1).to_string()
    });
    let blocks = code.iter().chain(&table).flat_map(|block| block.lines().map(str::to_owned));
    write_list(out, title, &sentences.iter().cloned().chain(blocks).collect::<Vec<_>>())
}

pub fn write_list(out: &mut impl Write, title: &str, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{title}:")?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))
}

#[derive(Serialize)]
struct Json<'a> {
    /// Of the first cap given.
    #[serde(flatten)]
    summary: &'a Summary,
    history: History,
    sizes_from: &'a str,
    baseline: &'a Option<Alternative>,
    cap_advice: &'a Option<CapAdvice>,
    right_sizing: &'a Option<RightSizing>,
    commitment: &'a Option<Commitment>,
    spot: &'a Option<Alternative>,
    skipped: &'a Tallies,
    assumed: &'a Tallies,
    assumptions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by_cap: Option<Vec<&'a Summary>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uncapped: Option<&'a Summary>,
}

/// As it would have gone if no job had waited.
#[derive(Serialize)]
struct History {
    from: Option<jiff::Timestamp>,
    until: Option<jiff::Timestamp>,
    length_s: f64,
}

pub fn write_json(out: &mut impl Write, study: &Study) -> io::Result<()> {
    let Study { trace, brief, baseline, cap_advice, right_sizing, spot, .. } = study;
    let date = |time| trace.is_dated.then(|| zoned(time, &jiff::tz::TimeZone::UTC).timestamp());
    let json = Json {
        summary: &study.main().summary,
        history: History {
            from: date(trace.jobs[0].at),
            until: date(trace.end()),
            length_s: trace.length().as_secs_f64(),
        },
        sizes_from: &brief.sizes_name,
        baseline,
        cap_advice,
        right_sizing,
        commitment: &study.main().commitment,
        spot,
        skipped: &trace.skipped,
        assumed: &trace.assumed,
        assumptions: notes::assumptions(study),
        by_cap: (study.by_cap.len() > 1).then(|| study.by_cap.iter().map(|outcome| &outcome.summary).collect()),
        uncapped: study.uncapped.as_ref(),
    };
    serde_json::to_writer_pretty(EscapedJson(&mut *out), &json)?;
    writeln!(out)
}
