//! Job arrays, whose waiting tasks `squeue` does not show truly.
//!
//! Slurm keeps one record for the tasks that were never touched, and one for each task that was requeued, held or
//! changed. `squeue` merges the waiting ones into one row, which loses the throttle and shows the first record's state
//! for all. Only 22.05 has an option against that. So a merged array is listed again task by task, and put together
//! by record.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::time::Duration;

use futures_util::future::join_all;
use nodetide_planner::Name;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::rows::Row;
use super::text::{Record, Tasks};
use super::tools::Tools;

const LOOK_UPS_PER_LISTING: usize = 32;
/// A throttle can be changed, so one that no row shows is looked up again after this.
const THROTTLE_LIFE: Duration = Duration::from_secs(20);
/// Arrays beyond this many tasks stay merged, to bound the listing. Their throttles still count.
const MOST_TASKS_LISTED: u32 = 250_000;

/// By the id of each array that waits: its throttle, if it has one, and when that was seen.
#[derive(Default)]
pub struct Throttles(RefCell<FxHashMap<Name, (Option<u32>, Instant)>>);

impl Throttles {
    /// Brings them up to date with a listing, and returns them by the array's id.
    pub async fn read<'a>(&self, tools: &Tools, rows: &[Row<'a>]) -> FxHashMap<&'a str, u32> {
        let mut by_array: FxHashMap<&str, Vec<&Row>> = FxHashMap::default();
        for row in rows.iter().filter(|row| is_waiting_array(row)) {
            by_array.entry(row.array).or_default().push(row);
        }
        self.0.borrow_mut().retain(|array, _| by_array.contains_key(array.as_str()));
        let mut unknown: Vec<_> = by_array.values().filter_map(|rows| self.row_to_look_up(rows)).collect();
        unknown.sort_by_key(|row| Reverse((is_at_throttle(row) || has_several_reasons(row), row.priority)));
        join_all(unknown.into_iter().take(LOOK_UPS_PER_LISTING).map(|row| self.look_up(tools, row))).await;
        let known = self.0.borrow();
        by_array.into_keys().filter_map(|array| Some((array, known.get(array)?.0?))).collect()
    }

    /// `rows` are one array's. A throttle that they show is taken at once.
    fn row_to_look_up<'r, 'a>(&self, rows: &[&'r Row<'a>]) -> Option<&'r Row<'a>> {
        let (mut known, first) = (self.0.borrow_mut(), rows[0]);
        if let Some(shown) = rows.iter().find_map(|row| Tasks::parse(&row.tasks)?.throttle) {
            known.insert(first.array.into(), (Some(shown), Instant::now()));
            return None;
        }
        let is_due = known.get(first.array).is_none_or(|(throttle, seen)| {
            seen.elapsed() > THROTTLE_LIFE && (throttle.is_some() || rows.iter().any(|row| is_at_throttle(row)))
        });
        is_due.then_some(first)
    }

    /// After a failure the next listing asks again.
    async fn look_up(&self, tools: &Tools, row: &Row<'_>) {
        let output = tools.show(&["job", &row.first_job()]).await.unwrap_or_default();
        if let Some((before_name, _)) = output.split_once(" JobName=") {
            let throttle = Record(before_name).number("ArrayTaskThrottle").filter(|&most| most > 0);
            self.0.borrow_mut().insert(row.array.into(), (throttle, Instant::now()));
        }
    }
}

fn is_waiting_array(row: &Row) -> bool {
    row.is_waiting() && !row.tasks.is_empty()
}

fn is_at_throttle(row: &Row) -> bool {
    row.reason.contains("JobArrayTaskLimit")
}

/// As in `JobHeldUser,Resources`. Slurm's longer reasons have a space after each comma.
fn has_several_reasons(row: &Row) -> bool {
    row.reason.split(',').skip(1).any(|part| part.starts_with(|first: char| first.is_ascii_uppercase()))
}

/// The ids of the arrays that have a row for several records in different states.
pub fn merged<'a>(rows: &[Row<'a>], throttles: &FxHashMap<&str, u32>) -> FxHashSet<&'a str> {
    let mut room = MOST_TASKS_LISTED;
    let is_merged = |row: &&Row| {
        let Some(Tasks { count: count @ 2.., throttle }) = Tasks::parse(&row.tasks) else { return false };
        let is_merged = has_several_reasons(row) || (throttle.is_none() && throttles.contains_key(row.array));
        is_merged && room.checked_sub(count).map(|left| room = left).is_some()
    };
    rows.iter().filter(|row| is_waiting_array(row)).filter(is_merged).map(|row| row.array).collect()
}

/// From a row for each task, a row for each record.
pub fn by_record(mut tasks: Vec<Row>) -> Vec<Row> {
    tasks.dedup_by(|task, record| {
        let is_same = task.id == record.id;
        if is_same {
            record.tasks.to_mut().extend([",", &task.tasks]);
        }
        is_same
    });
    tasks
}
