//! Reads a table whose keys belong to several structs: `[cluster]` and `[[cloud]]` also hold their driver's keys.
//!
//! `#[serde(flatten)]` cannot do this, because it cannot refuse unknown keys and loses the path of a bad one.

use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;
use toml::Table;

use super::document::{Document, Problem};

pub struct Keys<'a> {
    document: &'a Document<'a>,
    /// The key of the table itself, such as `cloud[0]`.
    table: &'a str,
    unread: Table,
    known: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub fn new(document: &'a Document<'a>, table: &'a str, keys: Table) -> Self {
        Self { document, table, unread: keys, known: Vec::new() }
    }

    /// Reads the keys that are fields of `T`, and leaves the others.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, Problem> {
        let fields = serde_introspect::<T>();
        self.known.extend(fields);
        let own: Table = fields.iter().filter_map(|&field| self.unread.remove_entry(field)).collect();
        self.document.read(self.table, own)
    }

    /// Reads the remaining keys as `T`. An unknown key is reported before a missing one, since it may be a misspelling.
    pub fn finish<T: DeserializeOwned>(mut self) -> Result<T, Problem> {
        let own = self.take();
        let Some(unknown) = self.unread.keys().next() else { return own };
        let message = format_args!("unknown field `{unknown}`, expected one of `{}`", self.known.join("`, `"));
        Err(Problem::new(format!("{}.{unknown}", self.table), message))
    }

    /// Checks that `key` can be read as `T`, for a key that its driver reads with a less strict type.
    pub fn check<T: DeserializeOwned>(&self, key: &str) -> Result<(), Problem> {
        let Some(value) = self.unread.get(key) else { return Ok(()) };
        self.document.read::<T>(&format!("{}.{key}", self.table), value.clone()).map(drop)
    }
}
