//! What was assumed, and what was left out.

use nodetide_planner::{counted, with_thousands};
use nodetide_sim::SpotMarket;
use rustc_hash::FxHashMap;

use super::Section;
use super::figures::cap;
use crate::replay::format::time;
use crate::replay::study::Study;
use crate::trace::{Assumptions, Tallies};

const REASONS_SHOWN: usize = 10;

pub fn of(study: &Study) -> Vec<Section> {
    let not_run = study.by_cap.iter().map(|outcome| {
        let summary = &outcome.summary;
        let title = if study.by_cap.len() > 1 { format!("Not run under {}", cap(summary)) } else { "Not run".into() };
        let mut lines = by_reason(summary.never_ran.iter().map(|job| (job.id.as_str(), job.reason.clone())));
        lines.extend(
            summary.stalled.then(|| "the replay was cut off: jobs still waited or nodes still idled".to_owned()),
        );
        Section::saying(&title, lines)
    });
    let rows = |title, tallies: &Tallies| Section::saying(title, tallies.iter().map(ToString::to_string).collect());
    let others = [
        rows("Rows left out", &study.trace.skipped),
        rows("Rows used with an assumption", &study.trace.assumed),
        Section::saying("Assumed", assumptions(study)),
    ];
    not_run.chain(others).filter(|section| !section.sentences.is_empty()).collect()
}

pub fn assumptions(study: &Study) -> Vec<String> {
    let (brief, trace) = (&study.brief, &study.trace);
    let (calendar, spot) = (&brief.settings.spend.calendar, brief.conditions.spot);
    let in_percent = |share: f64| (share * 1e6).round() / 1e4;
    let lines = [
        Some(format!(
            "A node takes jobs {} after it is bought, and a job runs equally long on any size.",
            time(brief.conditions.boot_time.as_secs_f64())
        )),
        Some("The bill covers nodes only: no storage, traffic, licences or head node.".into()),
        Some(match (trace.is_inferred, trace.dependencies.is_empty()) {
            (true, _) => "Each task follows the last one that had ended when it was submitted, so waits add up.".into(),
            (_, false) => "A job with `after` is submitted when those jobs have ended, so waits add up.".into(),
            _ => "Jobs are submitted when they were in the history, however long earlier ones wait.".into(),
        }),
        trace.is_dated.then(|| {
            format!("Days, and dates that name no time zone, are in {}.", calendar.time_zone.iana_name().unwrap_or("UTC"))
        }),
        (!trace.is_dated && brief.settings.spend.budget.is_some())
            .then(|| format!("The history has no dates, so its second 0 is taken as the start of a {}.", calendar.per)),
        (trace.assumed.rows_with(Assumptions::NO_MEMORY) > 0)
            .then(|| format!("A job that gives no memory needs {} MiB for each CPU.", brief.memory_mib_per_cpu)),
        (study.spot.is_some() || brief.settings.rules.sizes.iter().any(|size| size.spot)).then(|| {
            format!(
                "Each hour {}% of spot nodes are evicted and {}% of spot sizes are sold out. After {}, a job runs on demand.",
                in_percent(spot.evictions),
                in_percent(spot.sold_out),
                counted(SpotMarket::EVICTIONS_PER_JOB, "eviction")
            )
        }),
    ];
    lines.into_iter().flatten().collect()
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
