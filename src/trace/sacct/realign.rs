//! `sacct` does not quote its separator within a value. A row with too many cells is put right by what each column
//! can hold.

use std::cell::OnceCell;
use std::ops::Range;

use csv::StringRecord;
use rustc_hash::FxHashSet;

use crate::table::Table;

/// The work grows with the square of a row's surplus cells.
const MAX_SURPLUS: usize = 200;
const ALWAYS_FILLED: [&str; 11] =
    ["jobid", "jobidraw", "submit", "eligible", "start", "end", "elapsed", "elapsedraw", "ncpus", "nnodes", "state"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// What users write.
    Text,
    /// Entries such as `cpu=4`, with commas between them.
    Tres,
    /// A user or an account.
    Name,
    /// An id, a count or an amount.
    Figure,
    Time,
    State,
    Other,
}

impl Kind {
    fn of(key: &str) -> Self {
        match key {
            "jobname" | "constraints" | "workdir" | "submitline" | "extra" | "stdin" | "stdout" | "stderr" => {
                Self::Text
            }
            "nodelist" | "partition" | "flags" | "licenses" | "wckey" => Self::Text,
            "user" | "account" => Self::Name,
            "jobid" | "jobidraw" | "ncpus" | "alloccpus" | "reqcpus" | "nnodes" | "allocnodes" | "reqnodes" => {
                Self::Figure
            }
            "ntasks" | "reqmem" | "maxrss" | "elapsedraw" | "uid" | "exitcode" => Self::Figure,
            "submit" | "eligible" | "start" | "end" | "elapsed" | "timelimit" | "totalcpu" => Self::Time,
            "state" => Self::State,
            _ if key.ends_with("comment") => Self::Text,
            _ if key.contains("tres") => Self::Tres,
            _ => Self::Other,
        }
    }

    fn holds(self, cells: &[&str], separator: &str) -> bool {
        let is_figure =
            |cell: &str| cell.starts_with(|letter: char| letter.is_ascii_digit()) && !cell.contains([' ', '=']);
        let is_unset = |cell: &str| ["Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"].contains(&cell);
        match (self, cells) {
            (Self::Text, _) | (_, [""]) | (Self::Other, [_]) => true,
            (Self::Tres, _) => (separator == "," || cells.len() == 1) && cells.iter().all(|cell| cell.contains('=')),
            (Self::Name, [cell]) => !cell.contains([' ', '=']),
            (Self::Figure, [cell]) => is_figure(cell),
            (Self::Time, [cell]) => cell.starts_with(|letter: char| letter.is_ascii_digit()) || is_unset(cell),
            (Self::State, [cell]) => cell.starts_with(|letter: char| letter.is_ascii_uppercase()),
            _ => false,
        }
    }
}

pub struct Realigner {
    kinds: Vec<Kind>,
    is_filled: Vec<bool>,
    separator: Option<String>,
    /// The users and accounts in rows that need no repair.
    names: OnceCell<FxHashSet<String>>,
}

impl Realigner {
    pub fn of(table: &Table) -> Self {
        let kinds = table.keys().iter().map(|key| Kind::of(key)).collect();
        let is_filled = table.keys().iter().map(|key| ALWAYS_FILLED.contains(&key.as_str())).collect();
        Self { kinds, is_filled, separator: table.separator(), names: OnceCell::new() }
    }

    /// A cell that stays uncertain is left empty, and a row that fits in no way is left as it is.
    pub fn repair(&self, row: &mut Table) -> Certainty {
        if self.kinds.contains(&Kind::Text) {
            row.complete_row();
        }
        let surplus = row.cells().len().saturating_sub(self.kinds.len());
        let Some(separator) = self.separator.as_deref().filter(|_| (1..=MAX_SURPLUS).contains(&surplus)) else {
            return Certainty::Whole;
        };
        let cells: Vec<&str> = row.cells().iter().map(|cell| cell.trim_end()).collect();
        let (mut repaired, mut certainty) = (StringRecord::new(), Certainty::Whole);
        for (kind, spans) in self.kinds.iter().zip(self.spans(&cells, separator)) {
            let mut values: Vec<String> = spans.into_iter().map(|span| cells[span].join(separator)).collect();
            values.sort_unstable();
            values.dedup();
            if values.is_empty() {
                return Certainty::Whole;
            }
            if *kind == Kind::Name && values.len() > 1 {
                values.retain(|name| self.names(row).contains(name));
            }
            match (&values[..], kind) {
                ([_], _) | (_, Kind::Text | Kind::Other) => {}
                (_, Kind::Name) => certainty = certainty.max(Certainty::LacksName),
                _ => certainty = Certainty::Ambiguous,
            }
            repaired.push_field(if let [value] = &values[..] { value } else { "" });
        }
        row.replace_cells(repaired);
        certainty
    }

    /// For each column, the runs of cells that it takes in some reading of the whole row.
    fn spans(&self, cells: &[&str], separator: &str) -> Vec<Vec<Range<usize>>> {
        let surplus = cells.len() - self.kinds.len();
        let mut starts = vec![0];
        let mut spans: Vec<Vec<Range<usize>>> = Vec::new();
        for (column, kind) in self.kinds.iter().enumerate() {
            let holds = |cells: &[&str]| kind.holds(cells, separator) && (cells != [""] || !self.is_filled[column]);
            let runs = starts.iter().flat_map(|&start| (start + 1..=column + surplus + 1).map(move |end| start..end));
            let held: Vec<_> = runs.filter(|run| holds(&cells[run.clone()])).collect();
            starts = sorted(held.iter().map(|run| run.end));
            spans.push(held);
        }
        let mut ends = vec![cells.len()];
        for runs in spans.iter_mut().rev() {
            runs.retain(|run| ends.binary_search(&run.end).is_ok());
            ends = sorted(runs.iter().map(|run| run.start));
        }
        spans
    }

    fn names(&self, table: &Table) -> &FxHashSet<String> {
        self.names.get_or_init(|| {
            let (mut row, mut names) = (table.reopen(), FxHashSet::default());
            while row.advance() {
                row.complete_row();
                let cells = row.cells().iter().zip(&self.kinds).filter(|_| row.cells().len() == self.kinds.len());
                names.extend(
                    cells.filter(|(cell, kind)| **kind == Kind::Name && !cell.is_empty()).map(|own| own.0.into()),
                );
            }
            names
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Whole,
    LacksName,
    Ambiguous,
}

fn sorted(places: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut places: Vec<usize> = places.collect();
    places.sort_unstable();
    places.dedup();
    places
}
