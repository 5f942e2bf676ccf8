//! The API, the metrics and the dashboard of the real binary.

mod access;
mod api;
mod limits;
mod outside_tools;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod text;
