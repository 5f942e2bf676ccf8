//! A config's text with the environment's overrides, and where in them a key was written.

use std::fmt::Display;

use anyhow::anyhow;
use nodetide_pool::printable;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::overrides::{self, Override, Setting};

/// What is wrong with the value at `key`, such as `cloud[0].size[1].cpus`.
#[derive(Debug)]
pub struct Problem {
    pub key: String,
    pub message: String,
}

impl Problem {
    pub fn new(key: impl Into<String>, message: impl Display) -> Self {
        Self { key: key.into(), message: format!("{message:#}") }
    }
}

pub fn require(holds: bool, key: impl Into<String>, message: impl Display) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::new(key, message)) }
}

pub struct Document<'a> {
    origin: &'a str,
    text: &'a str,
    table: Table,
    overrides: Vec<Override>,
}

impl<'a> Document<'a> {
    pub fn parse(origin: &'a str, text: &'a str, environment: &config::Environment) -> anyhow::Result<Self> {
        // The parser's own report quotes the line, which may hold a secret.
        let mut table = text.parse().map_err(|error: toml::de::Error| {
            let start = |error: &toml::de::Error| error.span().map_or(text.len(), |span| span.start);
            // After an unclosed string, the error that it returns is a later consequence.
            let first = DeTable::parse_recoverable(text).1.into_iter().min_by_key(start).unwrap_or(error);
            anyhow!("{origin}:{}: {}", line_at(text, start(&first)), first.message())
        })?;
        let overrides = overrides::apply(&mut table, environment)?;
        Ok(Self { origin, text, table, overrides })
    }

    /// Calls `build` with the whole config, and says where its problem was written.
    pub fn build<T>(&self, build: impl FnOnce(Table, &Self) -> Result<T, Problem>) -> anyhow::Result<T> {
        build(self.table.clone(), self).map_err(|problem| anyhow!(self.describe(&problem)))
    }

    /// Deserializes `value`, which the config has at `key`. The key of the whole config is empty.
    pub fn read<T: DeserializeOwned>(&self, key: &str, value: impl Into<Value>) -> Result<T, Problem> {
        serde_path_to_error::deserialize(Setting::new(key, value.into(), &self.overrides)).map_err(|error| {
            let key = format!("{key}.{}", error.path());
            Problem::new(key.trim_matches('.'), in_plain_words(error.inner().message()))
        })
    }

    pub fn describe(&self, problem: &Problem) -> String {
        printable(&format!("{}: {}", self.place(&problem.key), problem.message)).into_owned()
    }

    /// The variable, or the file and line, and then the key.
    pub fn place(&self, key: &str) -> String {
        let (line, is_in_file) = self.line_of(key);
        let given = (self.overrides.iter())
            .find(|given| is_within(key, &given.key) || (!is_in_file && is_within(&given.key, key)));
        match (given, line) {
            (Some(given), _) => format!("{}: {key}", given.variable),
            (None, Some(line)) => format!("{}:{line}: {key}", self.origin),
            (None, None) if key.is_empty() => self.origin.to_owned(),
            (None, None) => format!("{}: {key}", self.origin),
        }
    }

    /// The line of `key`, or else of the nearest table around it, and whether it is the key's own.
    fn line_of(&self, key: &str) -> (Option<usize>, bool) {
        let root = DeValue::Table(DeTable::parse_recoverable(self.text).0.into_inner());
        let (mut value, mut line) = (&root, None);
        for part in key.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
            let Some(inner) = value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?)) else {
                return (line, false);
            };
            (value, line) = (inner.get_ref(), Some(line_at(self.text, inner.span().start)));
        }
        (line, true)
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// serde names what it expected by its type in Rust.
fn in_plain_words(message: &str) -> String {
    let plain = [
        ("expected u32", "expected a whole number from 0 to 4294967295"),
        ("expected a nonzero u32", "expected a whole number from 1 to 4294967295"),
        ("expected f64", "expected a number"),
        ("expected a sequence", "expected a list"),
        ("expected a map", "expected a table"),
    ];
    plain.into_iter().fold(message.to_owned(), |message, (rust, words)| message.replace(rust, words))
}
