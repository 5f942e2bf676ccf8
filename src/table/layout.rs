//! Finding the header, and cutting lines into cells.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;

use super::file::NOT_TEXT;
use super::number;

const MAX_TITLE_LINES: usize = 100;
const MAX_LINES_IN_CELL: usize = 100;
const MAX_HEADER_BYTES: usize = 1 << 16;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// What cells of `sacct` hold, so that none of them can be its separator.
const IN_CELLS: &str = ".:-_=+/[]%\" ";

#[derive(Clone)]
enum Layout {
    /// By the rules of CSV.
    Separated(u8),
    /// As `sacct --parsable` writes: with any separator, and nothing quoted.
    Delimited(String),
    /// The bytes at which columns start and at which the last ends, from a rule of dashes under the header.
    Fixed(Vec<usize>, usize),
    Spaced,
}

#[derive(Clone)]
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
            bail!(NOT_TEXT);
        } else if fewest_missing.len() < required.len() {
            bail!("the header lacks {}", fewest_missing.join(", "));
        }
        bail!("none of the first {MAX_TITLE_LINES} lines is a header with {}", required.join(", "))
    }

    /// For a table without a header. Its first row shows the separator.
    pub fn given(text: &str, names: &[String]) -> Result<Self> {
        let line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or("");
        let headers = layouts(line, "").map(|layout| Self::new(line, layout, 0));
        let header = headers.min_by_key(|own| (own.keys.len() < names.len(), own.keys.len().abs_diff(names.len())));
        let Self { keys, layout, .. } = header.unwrap_or_else(|| Self::new(line, Layout::Spaced, 0));
        ensure!(
            keys.len() >= names.len(),
            "--columns names {} fields, but the first row has {}",
            names.len(),
            keys.len()
        );
        // `sacct --format` takes a width after a name, as in `JobID%20`.
        let bare =
            |name: &String| key(name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches('%'));
        let first_cell = names.first().cloned().unwrap_or_default();
        Ok(Self { keys: names.iter().map(bare).collect(), first_cell, layout, body_start: 0 })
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

    /// What stands between cells, if it may also stand unquoted within one.
    pub fn separator(&self) -> Option<String> {
        match &self.layout {
            Layout::Separated(separator) => Some(char::from(*separator).into()),
            Layout::Delimited(separator) => Some(separator.clone()),
            Layout::Fixed(..) | Layout::Spaced => None,
        }
    }

    /// Whether a row of this text and so many cells stops before its last column ends.
    pub fn is_short(&self, row: &str, cells: usize) -> bool {
        match self.layout {
            Layout::Fixed(_, end) => row.len() < end,
            _ => cells < self.keys.len(),
        }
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
        matches!(self.layout, Layout::Separated(b',')).then_some('.')
    }
}

fn layouts(line: &str, next_line: &str) -> std::vec::IntoIter<Layout> {
    // sacct quotes nothing, so a job's name may hold a lone quote.
    let is_csv = |separator: &u8| line.as_bytes().contains(separator) && (*separator != b'|' || line.contains('"'));
    let separated = SEPARATORS.into_iter().filter(is_csv).map(Layout::Separated);
    let is_mark = |letter: char| !letter.is_alphanumeric() && !IN_CELLS.contains(letter) && !"\r\n".contains(letter);
    let marks = line.split(|letter| !is_mark(letter)).filter(|marks| !marks.is_empty());
    let delimited = marks.min_by_key(|marks| marks.len()).into_iter().chain(line.contains('|').then_some("|"));
    let delimited = delimited.map(|separator| Layout::Delimited(separator.into()));
    let rule = next_line.trim_end().as_bytes();
    let is_rule = !rule.is_empty() && rule.iter().all(|byte| b"- ".contains(byte));
    let starts = (0..rule.len()).filter(|&at| rule[at] == b'-' && (at == 0 || rule[at - 1] == b' '));
    let fixed = is_rule.then(|| Layout::Fixed(starts.collect(), rule.len()));
    separated.chain(delimited).chain(fixed).chain([Layout::Spaced]).collect::<Vec<_>>().into_iter()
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
            Layout::Separated(separator) => {
                let mut builder = csv::ReaderBuilder::new();
                builder.delimiter(separator).has_headers(false).flexible(true);
                Some(builder.from_reader(&text.as_bytes()[body_start..]))
            }
            Layout::Delimited(_) | Layout::Fixed(..) | Layout::Spaced => None,
        };
        Self { text, body_start, layout, reader, cells: StringRecord::new(), span: body_start..body_start }
    }

    pub fn cells(&self) -> &StringRecord {
        &self.cells
    }

    pub fn replace_cells(&mut self, cells: StringRecord) {
        self.cells = cells;
    }

    /// Takes in the lines that go on with a cell which holds line breaks. They are short of `width` too.
    pub fn complete(&mut self, width: usize) {
        let Layout::Delimited(separator) = &self.layout else { return };
        let (mut end, mut cells) = (self.span.end, self.cells.len());
        for line in self.text[end..].split_inclusive('\n').take(MAX_LINES_IN_CELL) {
            let more = line.matches(separator).count();
            if cells >= width || more + 1 >= width {
                break;
            }
            (end, cells) = (end + line.len(), cells + more);
        }
        if cells >= width && end > self.span.end {
            self.span.end = end;
            self.cells = self.text[self.span.clone()].trim_end_matches(['\r', '\n']).split(separator).collect();
        }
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
            Layout::Delimited(separator) => self.cells.extend(line.trim_end_matches(['\r', '\n']).split(separator)),
            Layout::Fixed(starts, end)
                if !has_moved(line, starts, *end) || line.split_whitespace().count() != starts.len() =>
            {
                self.cells.extend(cut(line.trim_end(), starts));
            }
            _ => self.cells.extend(line.split_whitespace()),
        }
        true
    }
}

fn splits_a_word(line: &str, start: usize) -> bool {
    start > 0 && line.as_bytes().get(start - 1).is_some_and(|byte| !byte.is_ascii_whitespace())
}

/// Whether a row's cells do not stand under the rule. If none is empty, spaces then tell them apart.
fn has_moved(line: &str, starts: &[usize], end: usize) -> bool {
    starts.iter().any(|&start| splits_a_word(line, start)) || line.trim_end().len() > end
}

/// Widths count bytes, as C's printf does. A cell that overflows its column moves all later ones.
fn cut<'a>(line: &'a str, starts: &[usize]) -> impl Iterator<Item = &'a str> {
    let (mut start, mut moved) = (starts.first().map_or(0, |&first| line.floor_char_boundary(first)), 0);
    starts.iter().skip(1).copied().chain([usize::MAX]).map(move |next| {
        while splits_a_word(line, next.saturating_add(moved)) {
            moved += 1;
        }
        let end = line.floor_char_boundary(next.saturating_add(moved));
        &line[std::mem::replace(&mut start, end)..end]
    })
}
