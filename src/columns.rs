//! Tables for a terminal. A queue may have a million rows, so all cells share one buffer.

use std::fmt::{self, Display, Write};

use nodetide_pool::printable;
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;

/// The columns from `first_figure` on are set to the right. Each row has a cell for each column. Cells are made
/// printable.
pub fn plain_table(
    header: &[&str],
    rows: impl Iterator<Item = impl IntoIterator<Item = String>>,
    first_figure: usize,
) -> impl Display {
    let (mut text, mut cells, mut widths) = (String::new(), Vec::new(), vec![0; header.len()]);
    for (place, cell) in header.iter().map(|&name| name.to_owned()).chain(rows.flatten()).enumerate() {
        let cell = printable(&cell);
        let (width, column) = (if cell.is_ascii() { cell.len() } else { cell.width() }, place % header.len());
        widths[column] = width.max(widths[column]);
        cells.push((text.len()..text.len() + cell.len(), width));
        text.push_str(&cell);
    }
    fmt::from_fn(move |f| {
        let mut line = String::new();
        for (number, row) in cells.chunks(widths.len()).enumerate() {
            line.clear();
            for (column, (cell, width)) in row.iter().enumerate() {
                let spare = widths[column] - width;
                let before = if column < first_figure { 0 } else { spare };
                line.extend(std::iter::repeat_n(' ', before));
                line.push_str(&text[cell.clone()]);
                line.extend(std::iter::repeat_n(' ', spare - before + GAP));
            }
            if number > 0 {
                f.write_char('\n')?;
            }
            f.write_str(line.trim_end())?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_the_width_on_screen() {
        let rows = [["解析", "7", ""], ["é", "1200", "x"]].map(|row| row.map(str::to_owned));
        let table = plain_table(&["JOB", "N", "Z"], rows.into_iter(), 1).to_string();
        assert_eq!(table, "JOB      N  Z\n解析     7\né     1200  x");
    }
}
