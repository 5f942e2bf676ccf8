//! Rows, counted by what is the matter with them.

use std::fmt;

use serde::Serialize;

const UNREADABLE: &str = "cannot be read";
const EXAMPLES: usize = 5;

#[derive(Debug, Serialize)]
pub struct Tally {
    pub reason: &'static str,
    pub rows: usize,
    /// In JSON input, the place of the job.
    pub first_line: usize,
    /// Of the first few rows that cannot be read: each one's line and cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    #[serde(skip)]
    unit: &'static str,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rows {
            1 => write!(f, "1 row {}", self.reason)?,
            rows => write!(f, "{rows} rows, each of which {}", self.reason)?,
        }
        if self.causes.is_empty() {
            write!(f, " ({}{} {})", if self.rows > 1 { "from " } else { "" }, self.unit, self.first_line)
        } else {
            write!(f, " ({}{})", self.causes.join("; "), if self.rows > self.causes.len() { "; ..." } else { "" })
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Tallies {
    all: Vec<Tally>,
    /// What a row's place is counted in.
    #[serde(skip)]
    unit: &'static str,
}

impl Tallies {
    pub(super) fn by(unit: &'static str) -> Self {
        Self { all: Vec::new(), unit }
    }

    pub fn rows_with(&self, reason: &str) -> usize {
        self.iter().filter(|tally| tally.reason == reason).map(|tally| tally.rows).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tally> {
        self.all.iter()
    }

    pub fn rows(&self) -> usize {
        self.iter().map(|tally| tally.rows).sum()
    }

    pub(super) fn count(&mut self, reason: &'static str, line: impl Fn() -> usize) {
        self.entry(reason, line).rows += 1;
    }

    pub(super) fn count_unreadable(&mut self, fault: &anyhow::Error, line: impl Fn() -> usize) {
        let tally = self.entry(UNREADABLE, &line);
        tally.rows += 1;
        if tally.causes.len() < EXAMPLES {
            tally.causes.push(format!("{} {}: {fault:#}", tally.unit, line()));
        }
    }

    /// How many rows cannot be read, and the first one's line and cause.
    pub(super) fn unreadable(&self) -> Option<(usize, &String)> {
        self.iter().find_map(|tally| Some((tally.rows, tally.causes.first()?)))
    }

    fn entry(&mut self, reason: &'static str, line: impl Fn() -> usize) -> &mut Tally {
        let place = self.all.iter().position(|tally| tally.reason == reason).unwrap_or_else(|| {
            self.all.push(Tally { reason, rows: 0, first_line: line(), causes: Vec::new(), unit: self.unit });
            self.all.len() - 1
        });
        &mut self.all[place]
    }
}
