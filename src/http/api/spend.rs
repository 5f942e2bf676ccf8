//! Where the money went, and the record of the jobs that it went to.

use std::ops::Range;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use nodetide_planner::{Money, Time};
use nodetide_pool::{Calendar, Per};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::backend::{Backend, Board, Problem, timestamp};
use crate::http::exports;
use crate::http::limits::MOST_ROWS;
use crate::http::status::word;
use crate::journal::{Grouping, IDLE, Line, NO_PARTITION};

const CSV: &str = "text/csv; charset=utf-8";

/// Whole days in the budget's time zone.
#[derive(Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
pub struct Days {
    /// The first day, such as 2027-01-01
    #[arg(long, value_name = "DATE")]
    #[param(format = Date)]
    from: Option<String>,
    /// The last day, which is included
    #[arg(long, value_name = "DATE")]
    #[param(format = Date)]
    until: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct By {
    /// What each line is for.
    #[param(inline)]
    by: Option<Grouping>,
}

/// Each list has the dearest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Spend {
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
    #[schema(value_type = f64)]
    pub total: Money,
    /// On nodes while they ran no job.
    #[schema(value_type = f64)]
    pub without_jobs: Money,
    pub by_cloud: Vec<Share>,
    pub by_size: Vec<Share>,
    pub by_partition: Vec<Share>,
    pub by_account: Vec<Share>,
    pub by_group: Vec<Share>,
    /// In order of time, and named by when each day began.
    pub by_day: Vec<Share>,
    /// With `by`: lines that add up to the total, with one for idle and boot time where that applies.
    pub lines: Option<Vec<Share>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub name: String,
    pub spent: f64,
}

impl Days {
    /// An end that is left out is that of `usual`.
    fn span(&self, usual: Range<Time>, time_zone: &TimeZone) -> Result<Range<Time>, Problem> {
        let calendar = Calendar { per: Per::Day, time_zone: time_zone.clone() };
        let from = self
            .from
            .as_deref()
            .map(|text| moment(text, time_zone, false))
            .transpose()?
            .map(|at| calendar.day(at).start);
        let until =
            self.until.as_deref().map(|text| moment(text, time_zone, true)).transpose()?.map(|at| calendar.day(at).end);
        match (from, until) {
            (Some(from), Some(until)) if from >= until => Err(refusal("`until` is before `from`".to_owned())),
            (None, Some(until)) if usual.start >= until => {
                Err(refusal("`until` is before this period: give `from` too".to_owned()))
            }
            _ => Ok(from.unwrap_or(usual.start)..until.unwrap_or(usual.end.max(from.unwrap_or_default()))),
        }
    }
}

/// A moment on the day that `text` names. An exact time that `is_end` is itself left out.
fn moment(text: &str, time_zone: &TimeZone, is_end: bool) -> Result<Time, Problem> {
    let text = text.trim();
    let exact = text.parse::<Timestamp>().ok().map(|moment| moment.as_millisecond() - i64::from(is_end));
    let of_date = || {
        let spelt =
            || ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y"].into_iter().find_map(|format| Date::strptime(format, text).ok());
        let date = text.parse().ok().or_else(spelt).filter(|date: &Date| (1970..9999).contains(&date.year()))?;
        Some(time_zone.to_timestamp(date.at(12, 0, 0, 0)).ok()?.as_millisecond())
    };
    let millis = exact.or_else(of_date).and_then(|millis| millis.try_into().ok());
    millis.map(Time::from_millis).ok_or_else(|| refusal(format!("{text:?} is not a date: write it as 2027-01-31")))
}

fn refusal(why: String) -> Problem {
    Problem(StatusCode::BAD_REQUEST, why)
}

/// The days that are asked for, or else this period's.
fn span_of(board: &Board, days: &Days) -> Result<Range<Time>, Problem> {
    let snapshot = board.snapshot();
    days.span(snapshot.spending.from..snapshot.spending.until, &snapshot.time_zone)
}

fn lines(board: &Board, by: Grouping, span: &Range<Time>, most: usize) -> Result<Vec<Line>, Problem> {
    let most = if by == Grouping::Day { usize::MAX } else { most };
    let mut lines = board.recall(|journal| journal.statement(by, span.start, span.end, most))?;
    if by == Grouping::Day {
        let time_zone = &board.snapshot().time_zone;
        for (name, _) in &mut lines {
            let day = Time::from_millis(name.parse().map_err(Problem::internal)?);
            *name = time_zone.to_datetime(timestamp(day)).date().to_string();
        }
    }
    Ok(lines)
}

fn most_lines(backend: &Backend) -> usize {
    if backend.is_for_owner { usize::MAX } else { MOST_ROWS as usize }
}

/// Spend by cloud, size, partition, account, job group and day. Without dates, it is this period's.
#[utoipa::path(get, path = "/api/v1/spend", tag = "reading", params(Days, By), responses((status = 200, body = Spend)))]
pub(super) async fn spend(
    State(backend): State<Backend>,
    Query(days): Query<Days>,
    Query(by): Query<By>,
) -> Result<Response, Problem> {
    let most = most_lines(&backend);
    let read = move |board: &Board| {
        let span = span_of(board, &days)?;
        let report = board.recall(|journal| journal.spend(span.start, span.end))?;
        let list = |by, left_out: &str| {
            let lines = lines(board, by, &span, most)?.into_iter().filter(|(name, _)| name != left_out);
            Ok::<_, Problem>(lines.map(|(name, billionths)| Share { name, spent: billionths as f64 / 1e9 }).collect())
        };
        Ok(Json(Spend {
            from: timestamp(span.start),
            until: timestamp(span.end),
            total: report.total,
            without_jobs: report.without_jobs,
            by_cloud: shares(report.by_cloud),
            by_size: shares(report.by_size),
            by_partition: list(Grouping::Partition, NO_PARTITION)?,
            by_account: list(Grouping::Account, IDLE)?,
            by_group: shares(report.by_group),
            by_day: shares(report.by_day.into_iter().map(|(day, spent)| (timestamp(day).to_string(), spent))),
            lines: by.by.map(|by| list(by, "")).transpose()?,
        }))
    };
    backend.answer(read).await
}

/// The lines of `spend` with every digit, for a spreadsheet. Without `by`, they are by account.
#[utoipa::path(
    get, path = "/api/v1/spend.csv", tag = "reading", params(Days, By),
    responses((status = 200, body = String, content_type = "text/csv"))
)]
pub(super) async fn spend_csv(
    State(backend): State<Backend>,
    Query(days): Query<Days>,
    Query(by): Query<By>,
) -> Result<Response, Problem> {
    let (by, most) = (by.by.unwrap_or(Grouping::Account), most_lines(&backend));
    let read = move |board: &Board| {
        let lines = lines(board, by, &span_of(board, &days)?, most)?;
        Ok(([(CONTENT_TYPE, CSV)], exports::statement(&word(by), &lines).map_err(Problem::internal)?))
    };
    backend.answer(read).await
}

/// The finished jobs, as a trace for `nodetide simulate`. Without dates, all that are on record.
#[utoipa::path(
    get, path = "/api/v1/trace.csv", tag = "reading", params(Days),
    responses((status = 200, body = String, content_type = "text/csv"))
)]
pub(super) async fn trace_csv(State(backend): State<Backend>, Query(days): Query<Days>) -> Result<Response, Problem> {
    let read = move |board: &Board| {
        let span = days.span(Time::default()..Time::NEVER, &board.snapshot().time_zone)?;
        let jobs = board.recall(|journal| journal.finished_jobs(span.start, span.end))?;
        Ok(([(CONTENT_TYPE, CSV)], exports::trace(&jobs).map_err(Problem::internal)?))
    };
    backend.answer(read).await
}

fn shares(amounts: impl IntoIterator<Item = (String, Money)>) -> Vec<Share> {
    amounts.into_iter().map(|(name, spent)| Share { name, spent: spent.as_f64() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_whole_days_in_the_time_zone_and_the_last_is_included() {
        let span = |from: &str, until: &str| {
            let days = Days { from: Some(from.into()), until: Some(until.into()) };
            let span = days.span(Time::default()..Time::NEVER, &TimeZone::fixed(jiff::tz::offset(1)));
            span.map(|span| format!("{} {}", timestamp(span.start), timestamp(span.end))).map_err(|problem| problem.1)
        };
        let january = Ok("2026-12-31T23:00:00Z 2027-01-31T23:00:00Z".to_owned());
        assert_eq!(span("2027-01-01", "2027/1/31"), january);
        assert_eq!(span("1.1.2027", "2027-02-01T00:00+01:00"), january);
        assert!(span("2027-01-02", "2027-01-01").is_err() && span("1/2/2027", "2027-03-01").is_err());
    }
}
