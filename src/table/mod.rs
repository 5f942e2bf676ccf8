//! One reader for tables as people save them: any usual separator, any letter case, titles above the header,
//! empty rows, and numbers spelled as spreadsheets spell them.

mod file;
mod layout;
mod number;
#[cfg(test)]
mod tests;

use std::cell::{OnceCell, RefCell};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use nodetide_pool::printable;

pub use file::{FileLimits, open, read_all, read_text};
use layout::{Header, Records};

const TOTALS: [&str; 4] = ["total", "totals", "grandtotal", "sum"];
/// What people and programs write for "no value".
const BLANKS: [&str; 8] = ["-", "n/a", "#n/a", "na", "nan", "none", "null", "(null)"];

/// Text quoted in a message: short, and without anything that a terminal would act on.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 60;
    let start: String = text.chars().take(SHOWN).collect();
    format!("`{}{}`", printable(&start), if start.len() < text.len() { "..." } else { "" })
}

/// A column that the table lacks reads as empty cells.
#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    index: Option<usize>,
}

impl Column {
    pub fn exists(self) -> bool {
        self.index.is_some()
    }
}

/// A cursor: [`advance`](Self::advance) moves it to the next row, whose cells the other methods read.
pub struct Table<'a> {
    text: &'a str,
    header: Header,
    records: Records<'a>,
    /// Where the last row ends, without empty rows after it.
    end: usize,
    /// The columns that were asked for. What the others hold says nothing of how numbers are written.
    known: RefCell<Vec<usize>>,
    decimal_mark: OnceCell<Option<char>>,
}

impl<'a> Table<'a> {
    /// The table under the first line that names all of `required`.
    pub fn find(text: &'a str, required: &[&str]) -> Result<Self> {
        Header::find(text, required).map(|header| Self::under(header, text))
    }

    /// The table in a text without a header, whose columns have these names.
    pub fn with_names(text: &'a str, names: &[String]) -> Result<Self> {
        Header::given(text, names).map(|header| Self::under(header, text))
    }

    fn under(header: Header, text: &'a str) -> Self {
        let (records, end) =
            (Records::under(&header, text), text.trim_end_matches(['\r', '\n', ' ', '\t', ',', ';']).len());
        Self { text, header, records, end, known: RefCell::default(), decimal_mark: OnceCell::new() }
    }

    /// The same table from its first row.
    pub fn reopen(&self) -> Self {
        Self { known: self.known.clone(), ..Self::under(self.header.clone(), self.text) }
    }

    /// The columns' names, in lower case and without punctuation.
    pub fn keys(&self) -> &[String] {
        &self.header.keys
    }

    pub fn has(&self, name: &str) -> bool {
        self.header.keys.contains(&layout::key(name))
    }

    pub fn column(&self, name: &'static str) -> Result<Column> {
        let key = layout::key(name);
        let mut places = self.header.keys.iter().enumerate().filter(|(_, own)| **own == key).map(|(index, _)| index);
        let index = places.next();
        ensure!(places.next().is_none(), "the header has two columns named {name}: remove one");
        self.known.borrow_mut().extend(index);
        Ok(Column { name, index })
    }

    /// The first of `names` that the table has.
    pub fn any_column<const N: usize>(&self, names: [&'static str; N]) -> Result<Column> {
        self.column(names.into_iter().find(|name| self.has(name)).unwrap_or(names[0]))
    }

    /// Moves past empty rows, comments, rules and repeats of the header. False at the end.
    pub fn advance(&mut self) -> bool {
        while self.records.advance() {
            if !self.header.is_filler(self.records.cells()) {
                return true;
            }
        }
        false
    }

    /// Reads every row, and stops at the first that is wrong.
    pub fn collect<T>(mut self, mut read: impl FnMut(&Self) -> Result<T>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        while self.advance() {
            if self.is_totals() {
                continue;
            }
            let value = self.check_quotes().and_then(|()| self.check_width()).and_then(|()| read(&self));
            values.push(value.with_context(|| format!("line {}", self.line()))?);
        }
        Ok(values)
    }

    /// A spreadsheet's closing row of sums.
    pub fn is_totals(&self) -> bool {
        self.records.span().end >= self.end
            && self.records.cells().get(0).is_some_and(|cell| TOTALS.contains(&layout::key(cell).as_str()))
    }

    /// No line break follows the row, so the file may have been cut off within it.
    pub fn is_unterminated(&self) -> bool {
        self.records.span().end == self.text.len() && !self.text.ends_with(['\r', '\n'])
    }

    pub fn is_short(&self) -> bool {
        self.header.is_short(&self.text[self.records.span()], self.records.cells().len())
    }

    pub fn cells(&self) -> &csv::StringRecord {
        self.records.cells()
    }

    pub fn separator(&self) -> Option<String> {
        self.header.separator()
    }

    /// For a format that quotes nothing: takes in the further lines of a row that has line breaks in a cell.
    pub fn complete_row(&mut self) {
        self.records.complete(self.header.keys.len());
    }

    pub fn replace_cells(&mut self, cells: csv::StringRecord) {
        self.records.replace_cells(cells);
    }

    /// Counted on demand, so for messages only.
    pub fn line(&self) -> usize {
        self.text[..self.records.span().start].matches('\n').count() + 1
    }

    /// A quote left open would swallow the rows after it.
    pub fn check_quotes(&self) -> Result<()> {
        let spans_lines = self.records.cells().as_slice().contains('\n');
        let is_open = spans_lines && self.text[self.records.span()].matches('"').count() % 2 == 1;
        ensure!(!is_open, "a quote is never closed");
        Ok(())
    }

    /// Cells that slipped into other columns would be misread.
    pub fn check_width(&self) -> Result<()> {
        let (cells, width) = (self.records.cells(), self.header.keys.len());
        if cells.len() > width && cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            bail!("the row has more cells than the header's {width}: quote any value that holds the separator");
        }
        ensure!(
            cells.len() >= width || !self.header.is_spaced(),
            "the row has fewer cells than the header's {width}, and spaces cannot show which are empty: use commas"
        );
        Ok(())
    }

    pub fn text(&self, column: Column) -> &str {
        column.index.and_then(|index| self.records.cells().get(index)).map_or("", str::trim)
    }

    /// The cell's text, unless it is empty or says that there is no value.
    pub fn value(&self, column: Column) -> Option<&str> {
        let text = self.text(column);
        let is_blank = || BLANKS.iter().any(|blank| text.eq_ignore_ascii_case(blank));
        (text.as_bytes().first()?.is_ascii_digit() || !is_blank()).then_some(text)
    }

    /// A number that is not negative.
    pub fn number(&self, column: Column) -> Result<Option<f64>> {
        let Some(text) = self.value(column) else { return Ok(None) };
        let decimal_mark =
            || *self.decimal_mark.get_or_init(|| self.header.decimal_mark(self.text, &self.known.borrow()));
        number::parse(text, decimal_mark).map(Some).map_err(|fault| self.fault(column, fault))
    }

    pub fn whole(&self, column: Column) -> Result<Option<u32>> {
        match self.number(column)? {
            Some(number) if number.fract() != 0.0 => Err(self.fault(column, "is not a whole number")),
            Some(number) if number > u32::MAX.into() => Err(self.fault(column, "is too large")),
            number => Ok(number.map(|number| number as u32)),
        }
    }

    /// What `read` makes of a cell that must have a value.
    pub fn need<T>(&self, column: Column, read: impl Fn(&Self, Column) -> Result<Option<T>>) -> Result<T> {
        read(self, column)?.with_context(|| format!("{} is empty", column.name))
    }

    /// False if empty.
    pub fn flag(&self, column: Column) -> Result<bool> {
        match self.value(column).unwrap_or("no").to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "1" => Ok(true),
            "false" | "no" | "n" | "0" => Ok(false),
            _ => Err(self.fault(column, "is neither true nor false")),
        }
    }

    /// The words of a cell.
    pub fn list(&self, column: Column) -> impl Iterator<Item = &str> {
        self.value(column).unwrap_or("").split([' ', ',', ';', '|']).filter(|word| !word.is_empty())
    }

    pub fn fault(&self, column: Column, fault: &str) -> anyhow::Error {
        anyhow!("{} {} {fault}", column.name, excerpt(self.text(column)))
    }
}
