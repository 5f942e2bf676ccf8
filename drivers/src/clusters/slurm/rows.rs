//! The rows of `squeue`.
//!
//! Job names are never asked for, but users write other fields too. So each row ends with a random mark that they
//! cannot know, and whatever a row holds can spoil only that row.

use std::borrow::Cow;

use nodetide_planner::Name;
use nodetide_pool::{DriverError, DriverResult};

use super::hostlist;
use super::request::{REQUEST_COLUMNS, Request};
use super::text::{SEPARATOR, value};
use crate::limits::ITEMS;
use crate::wording::fit_to_show;

const WAITING: &str = "PD";

const OWN_COLUMNS: [&str; 13] = [
    "JobID",
    "StateCompact",
    "NodeList",
    "ReqNodes",
    "ArrayJobID",
    "ArrayTaskID",
    "HetJobID",
    "PriorityLong",
    "EligibleTime",
    "StartTime",
    "Dependency",
    "Reason",
    "admin_comment",
];

/// How they begin.
const BLOCKING_REASONS: [&str; 11] = [
    "Account",
    "Assoc",
    "BurstBuffer",
    "Cleaning",
    "FrontEndDown",
    "Invalid",
    "Licenses",
    "Max",
    "QOS",
    "ReservationDeleted",
    "SystemFailure",
];

pub struct Row<'a> {
    pub id: &'a str,
    state: &'a str,
    /// Where it has work, or else those that it waits for by name.
    nodes: Vec<Name>,
    /// The nodes of `--nodelist`.
    pub pinned_to: &'a str,
    pub array: &'a str,
    /// Empty unless it is an array's. The tasks that were never tried share one row.
    pub tasks: Cow<'a, str>,
    /// Empty unless it is a part of a heterogeneous job.
    pub whole: &'a str,
    pub priority: u32,
    /// In seconds since the epoch.
    pub eligible: Option<u64>,
    pub started: Option<u64>,
    pub dependency: &'a str,
    pub reason: &'a str,
    pub admin_comment: &'a str,
    /// The columns that like jobs have in common, unparsed.
    pub request: &'a str,
}

impl<'a> Row<'a> {
    /// Fails if it has work and we cannot tell where: its nodes would look empty.
    fn parse(text: &'a str) -> DriverResult<Self> {
        let mut fields = text.splitn(OWN_COLUMNS.len() + 1, SEPARATOR);
        let mut next = || value(fields.next().unwrap_or_default());
        let (id, state, on, pinned_to) = (next(), next(), next(), next());
        let nodes =
            if state == WAITING { hostlist::expand(pinned_to).or(Some(Vec::new())) } else { hostlist::expand(on) };
        let unreadable =
            || DriverError::new(fit_to_show(&format!("`squeue` printed unreadable nodes for job {id}: {on}"), &[]));
        Ok(Self {
            id,
            state,
            nodes: nodes.ok_or_else(unreadable)?,
            pinned_to,
            array: next(),
            tasks: next().into(),
            whole: next(),
            priority: next().parse().unwrap_or(0),
            eligible: next().parse().ok(),
            started: next().parse().ok(),
            dependency: next(),
            reason: next(),
            admin_comment: next(),
            request: next(),
        })
    }

    pub fn is_waiting(&self) -> bool {
        self.state == WAITING
    }

    pub fn is_completing(&self) -> bool {
        self.state == "CG"
    }

    /// It may hold nothing that its nodes show.
    pub fn is_suspended(&self) -> bool {
        self.state == "S"
    }

    /// As users know it: `7`, or `7_3` for a task split from its array. The parts of a heterogeneous job share one.
    pub fn name(&self) -> Name {
        if !self.whole.is_empty() {
            self.whole.into()
        } else if self.tasks.parse::<u32>().is_ok() {
            [self.array, "_", &self.tasks].into_iter().collect()
        } else {
            self.id.into()
        }
    }

    /// How `scontrol` is told of this row alone. The id of an array's row would stand for the whole array.
    pub fn selector(&self) -> String {
        match self.tasks.split('%').next() {
            None | Some("") => self.id.to_owned(),
            Some(task) if task.parse::<u32>().is_ok() => format!("{}_{task}", self.array),
            Some(tasks) => format!("{}_[{tasks}]", self.array),
        }
    }

    /// The id of the job, or of the first of its tasks.
    pub fn first_job(&self) -> String {
        match self.tasks.split([',', '-', '%']).next() {
            None | Some("") => self.id.to_owned(),
            Some(task) => format!("{}_{task}", self.array),
        }
    }

    /// If so, ask `Tools::is_safe_to_update` before changing it.
    pub fn may_have_tasks_per_gpu(&self) -> bool {
        Request::parse(self.request).is_none_or(|request| request.has_several_tasks())
    }

    /// Slurm itself names a cause that no new node would cure. It does so late, so what can be is also worked out.
    pub fn has_blocking_reason(&self) -> bool {
        BLOCKING_REASONS.iter().any(|start| self.reason.starts_with(start))
    }

    /// Why it waits of its own accord: it is held, depends on others or begins later. `now` is since the epoch.
    pub fn own_hold(&self, now: u64) -> Option<String> {
        if self.priority == 0 {
            Some(format!("it is held ({})", self.reason.escape_debug()))
        } else if !self.dependency.is_empty() {
            Some(format!("it depends on {}", self.dependency.escape_debug()))
        } else {
            let is_early = self.eligible.map_or(self.reason == "BeginTime", |time| time > now);
            is_early.then(|| "its begin time has not come".to_owned())
        }
    }

    /// Where it has work.
    pub fn nodes(&self) -> &[Name] {
        if self.is_waiting() { &[] } else { &self.nodes }
    }

    /// The nodes that it waits for by name.
    pub fn named_nodes(&self) -> &[Name] {
        if self.is_waiting() { &self.nodes } else { &[] }
    }
}

pub struct RowFormat {
    /// For `squeue --Format`. A suffix in place of a width turns off padding and cutting.
    pub columns: String,
    end: String,
}

impl RowFormat {
    pub fn new(mark: u64) -> Self {
        let names: Vec<_> = OWN_COLUMNS.into_iter().chain(REQUEST_COLUMNS).collect();
        let end = format!("\x1e{mark:x}");
        Self { columns: format!("{}:{end}", names.join(&format!(":{SEPARATOR},"))), end: end + "\n" }
    }

    /// `squeue` exits 0 when it does not know a column. The heading shows that it did, and the last mark that nothing
    /// was cut off.
    pub fn rows<'a>(&self, output: &'a str) -> DriverResult<Vec<Row<'a>>> {
        let mut lines = output.strip_suffix(&self.end).unwrap_or_default().split(&self.end);
        let headings = lines.next().unwrap_or_default().split(SEPARATOR).filter(|heading| !heading.is_empty());
        if headings.count() != OWN_COLUMNS.len() + REQUEST_COLUMNS.len() {
            return Err(DriverError::new(
                "`squeue` did not print the columns asked for: Slurm 22.05 or later is needed",
            ));
        }
        let mut items = 0;
        let mut counted = |row: Row<'a>| {
            items += row.nodes.len().max(1);
            let too_many = || DriverError::new(format!("`squeue` printed more than {ITEMS} jobs or nodes of jobs"));
            (items <= ITEMS).then_some(row).ok_or_else(too_many)
        };
        lines.map(Row::parse).map(|row| row.and_then(&mut counted)).collect()
    }
}
