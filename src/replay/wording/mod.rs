//! A study in words and tables, which the terminal and the report share.

pub mod answers;
pub mod figures;
pub mod notes;
pub mod tables;

/// A table whose first column names its rows, and whose others hold figures.
pub struct Grid {
    pub header: Vec<&'static str>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub cells: Vec<String>,
    /// From 0 to 1, for a bar beside the name.
    pub share: Option<f64>,
}

impl Row {
    fn plain(cells: impl Into<Vec<String>>) -> Self {
        Self { cells: cells.into(), share: None }
    }
}

/// A title with sentences, a table, or both.
#[derive(Default)]
pub struct Section {
    pub title: String,
    pub sentences: Vec<String>,
    /// Lines to copy into a file.
    pub code: Option<String>,
    pub grid: Option<Grid>,
}

impl Section {
    fn saying(title: &str, sentences: Vec<String>) -> Self {
        Self { title: title.into(), sentences, ..Self::default() }
    }

    fn showing(title: &str, grid: Grid) -> Self {
        Self { title: title.into(), grid: Some(grid), ..Self::default() }
    }
}
