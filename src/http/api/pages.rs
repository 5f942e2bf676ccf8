//! A page of a long list. Its rows are made one at a time, as they are written.

use std::io::{self, Write};

use serde::{Deserialize, Serialize, Serializer};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, ToSchema)]
pub struct Page<Row> {
    pub items: Vec<Row>,
    /// False while the scheduler does not list these, so that they may be out of date or missing.
    pub known: bool,
    /// How many match, on all pages.
    pub total: usize,
    /// The `offset` of the next page, if there is one.
    pub next_offset: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// Only rows that hold this text, in any letter case.
    pub q: Option<String>,
    #[param(format = Int64, maximum = 4294967295u32)]
    offset: Option<u32>,
    /// The socket takes any number.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
}

impl Paging {
    /// Writes the JSON of a [`Page`]. A list that knows its length is read no further than the page.
    pub fn write<T, Row: Serialize>(
        &self,
        out: &mut dyn Write,
        (all, known): (impl Iterator<Item = T>, bool),
        limit: u32,
        row: impl Fn(&T) -> Row,
    ) -> io::Result<()> {
        let start = self.offset.unwrap_or(0) as usize;
        let end = start.saturating_add(limit as usize);
        let (chosen, total): (Vec<T>, usize) = match all.size_hint() {
            (total, Some(most)) if total == most => (all.take(end).skip(start).collect(), total),
            _ => {
                let mut total = 0;
                let counted = all.inspect(|_| total += 1).enumerate();
                (counted.filter(|(place, _)| (start..end).contains(place)).map(|(_, item)| item).collect(), total)
            }
        };
        let page =
            Unwritten { items: chosen.iter().map(&row), known, total, next_offset: (end < total).then_some(end) };
        let mut out = io::BufWriter::with_capacity(64 << 10, out);
        serde_json::to_writer(&mut out, &page)?;
        out.flush()
    }
}

#[derive(Serialize)]
struct Unwritten<Rows: Iterator<Item: Serialize> + Clone> {
    #[serde(serialize_with = "each")]
    items: Rows,
    known: bool,
    total: usize,
    next_offset: Option<usize>,
}

fn each<S: Serializer>(rows: &(impl Iterator<Item: Serialize> + Clone), to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(rows.clone())
}
