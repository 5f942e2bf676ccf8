//! Finding the header, and cutting lines into cells.

use std::ops::Range;

use anyhow::{Result, bail};
use csv::StringRecord;

use super::number;

const MAX_TITLE_LINES: usize = 100;
const MAX_HEADER_BYTES: usize = 1 << 16;
const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Clone)]
enum Layout {
    Separated {
        separator: u8,
        quoting: bool,
    },
    /// The bytes at which columns start, from a rule of dashes under the header.
    Fixed(Vec<usize>),
    Spaced,
}

pub struct Header {
    pub keys: Vec<String>,
    first_cell: String,
    layout: Layout,
    body_start: usize,
}

/// A column's name without what people vary: `Memory (MiB)` is `memory_mib`.
pub fn key(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Header {
    pub fn find(text: &str, required: &[&str]) -> Result<Self> {
        let mut fewest_missing = required.to_vec();
        let mut body_start = 0;
        for line in text.split_inclusive('\n').take(MAX_TITLE_LINES).take_while(|line| line.len() < MAX_HEADER_BYTES) {
            body_start += line.len();
            for layout in layouts(line, text[body_start..].lines().next().unwrap_or("")) {
                let header = Self::new(line, layout, body_start);
                let missing: Vec<_> =
                    required.iter().copied().filter(|name| !header.keys.contains(&key(name))).collect();
                if missing.is_empty() {
                    return Ok(header);
                }
                fewest_missing = std::cmp::min_by_key(fewest_missing, missing, Vec::len);
            }
        }
        if text.trim().is_empty() {
            bail!("the file is empty");
        } else if text.contains('\0') {
            bail!("it is not text: save it as CSV");
        } else if fewest_missing.len() < required.len() {
            bail!("the header lacks {}", fewest_missing.join(", "));
        }
        bail!("none of the first {MAX_TITLE_LINES} lines is a header with {}", required.join(", "))
    }

    fn new(line: &str, layout: Layout, body_start: usize) -> Self {
        let mut records = Records::new(line, 0, layout.clone());
        records.advance();
        let first_cell = records.cells.get(0).unwrap_or("").to_owned();
        Self { keys: records.cells.iter().map(key).collect(), first_cell, layout, body_start }
    }

    pub fn is_spaced(&self) -> bool {
        matches!(self.layout, Layout::Spaced)
    }

    pub fn is_filler(&self, cells: &StringRecord) -> bool {
        let all = cells.as_slice();
        let is_comment = all.starts_with("# ") || all.starts_with('#') && cells.iter().skip(2).all(str::is_empty);
        is_comment
            || all.chars().all(|letter| letter.is_whitespace() || "-=:`\u{1a}".contains(letter))
            || cells.get(0) == Some(&self.first_cell) && cells.iter().map(key).eq(self.keys.iter().cloned())
    }

    /// What the numbers in `columns` show it to be.
    pub fn decimal_mark(&self, text: &str, columns: &[usize]) -> Option<char> {
        let mut records = Records::under(self, text);
        while records.advance() {
            if let Some(mark) = columns.iter().find_map(|&at| number::certain_decimal_mark(records.cells.get(at)?)) {
                return Some(mark);
            }
        }
        matches!(self.layout, Layout::Separated { separator: b',', .. }).then_some('.')
    }
}

fn layouts(line: &str, next_line: &str) -> impl Iterator<Item = Layout> {
    // sacct separates with `|` and quotes nothing, so a job's name may hold a lone quote.
    let separated = (SEPARATORS.into_iter().filter(|separator| line.as_bytes().contains(separator)))
        .map(|separator| Layout::Separated { separator, quoting: separator != b'|' || line.contains('"') });
    let rule = next_line.trim_end().as_bytes();
    let is_rule = !rule.is_empty() && rule.iter().all(|byte| b"- ".contains(byte));
    let starts = (0..rule.len()).filter(|&at| rule[at] == b'-' && (at == 0 || rule[at - 1] == b' '));
    separated.chain(is_rule.then(|| Layout::Fixed(starts.collect()))).chain([Layout::Spaced])
}

pub struct Records<'a> {
    text: &'a str,
    body_start: usize,
    layout: Layout,
    /// If the cells are separated.
    reader: Option<csv::Reader<&'a [u8]>>,
    cells: StringRecord,
    span: Range<usize>,
}

impl<'a> Records<'a> {
    pub fn under(header: &Header, text: &'a str) -> Self {
        Self::new(text, header.body_start, header.layout.clone())
    }

    fn new(text: &'a str, body_start: usize, layout: Layout) -> Self {
        let reader = match layout {
            Layout::Separated { separator, quoting } => {
                let mut builder = csv::ReaderBuilder::new();
                builder.delimiter(separator).quoting(quoting).has_headers(false).flexible(true);
                Some(builder.from_reader(&text.as_bytes()[body_start..]))
            }
            Layout::Fixed(_) | Layout::Spaced => None,
        };
        Self { text, body_start, layout, reader, cells: StringRecord::new(), span: body_start..body_start }
    }

    pub fn cells(&self) -> &StringRecord {
        &self.cells
    }

    /// Where the current row is in the text.
    pub fn span(&self) -> Range<usize> {
        self.span.end - self.text[self.span.clone()].trim_start_matches(['\r', '\n']).len()..self.span.end
    }

    pub fn advance(&mut self) -> bool {
        let start = self.span.end;
        if let Some(reader) = &mut self.reader {
            // Text in memory, with rows of any width, leaves the reader nothing to fail on.
            let has_row = reader.read_record(&mut self.cells).unwrap_or(false);
            self.span = start..self.body_start + reader.position().byte() as usize;
            return has_row;
        }
        let Some(line) = self.text[start..].split_inclusive('\n').next() else { return false };
        self.span = start..start + line.len();
        self.cells.clear();
        match &self.layout {
            Layout::Fixed(starts) => self.cells.extend(cut(line.trim_end(), starts)),
            _ => self.cells.extend(line.split_whitespace()),
        }
        true
    }
}

/// Widths count bytes, as C's printf does.
fn cut<'a>(line: &'a str, starts: &[usize]) -> impl Iterator<Item = &'a str> {
    let ends = starts.iter().skip(1).copied().chain([usize::MAX]);
    starts.iter().zip(ends).map(|(&start, end)| &line[line.floor_char_boundary(start)..line.floor_char_boundary(end)])
}
