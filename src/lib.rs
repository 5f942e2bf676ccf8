//! The `nodetide` program: its command line, settings, HTTP server, journal and file formats.

pub mod arvados;
pub mod catalog;
pub mod commands;
pub mod http;
pub mod jobs;
pub mod journal;
pub mod replay;
pub mod service;
pub mod settings;
pub mod table;
pub mod trace;
