//! The API, the metrics, the dashboard and the report of the real binary.

mod access;
mod api;
mod browser;
mod limits;
mod outside_tools;
mod pages;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod text;
