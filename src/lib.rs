//! The `nodetide` program: its command line, settings, HTTP server, journal and file formats.

pub mod arvados;
pub mod catalog;
pub mod columns;
pub mod commands;
pub mod explain;
#[cfg(test)]
#[path = "../fuzz/inputs.rs"]
mod fuzz;
pub mod http;
pub mod init;
pub mod jobs;
pub mod journal;
pub mod lease;
pub mod replay;
pub mod service;
pub mod settings;
pub mod systemd;
pub mod table;
pub mod terminal;
pub mod trace;
