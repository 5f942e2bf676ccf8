//! The journal, in SQLite.
