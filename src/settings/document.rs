//! A config's text with the environment's overrides, and where in them a key was written.

use std::fmt::Display;

use anyhow::anyhow;
use config::Source;
use nodetide_actors::printable;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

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

struct Override {
    variable: String,
    /// With dots between its parts.
    path: String,
    key: String,
    /// What its text says as TOML, such as a number or a list.
    literal: Option<Value>,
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
        let mut overrides = Vec::new();
        for (path, value) in environment.collect()?.into_iter().collect::<std::collections::BTreeMap<_, _>>() {
            let variable = format!("NODETIDE__{}", path.replace('.', "__").to_uppercase());
            let text = value.into_string()?;
            let literal = text.trim().parse().ok();
            let key = set(&mut table, &path, Value::String(text)).map_err(|why| anyhow!("{variable}: {why}"))?;
            overrides.push(Override { variable, path, key, literal });
        }
        Ok(Self { origin, text, table, overrides })
    }

    /// An override is text unless its key refuses that, so `007` stays a name and `2.6` never becomes a count.
    pub fn build<T>(&mut self, build: impl Fn(Table, &Self) -> Result<T, Problem>) -> anyhow::Result<T> {
        loop {
            let problem = match build(self.table.clone(), self) {
                Ok(built) => return Ok(built),
                Err(problem) => problem,
            };
            let refused = self.overrides.iter_mut().find(|given| given.key == problem.key);
            match refused.and_then(|given| Some((given.literal.take()?, &given.path))) {
                Some((literal, path)) => set(&mut self.table, path, literal).map_err(anyhow::Error::msg)?,
                None => return Err(anyhow!(self.describe(&problem))),
            };
        }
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

/// Returns the key that `path` turned out to be.
fn set(table: &mut Table, path: &str, value: Value) -> Result<String, String> {
    let Some((first, rest)) = path.split_once('.') else {
        table.insert(path.to_owned(), value);
        return Ok(path.to_owned());
    };
    match table.entry(first).or_insert_with(|| Table::new().into()) {
        Value::Table(inner) => Ok(format!("{first}.{}", set(inner, rest, value)?)),
        Value::Array(items) => {
            let (index, rest) = rest.split_once('.').unwrap_or_default();
            let inner = (index.parse().ok().and_then(|index: usize| items.get_mut(index)?.as_table_mut()))
                .ok_or(format!("`{first}` must be followed by the number of one of its tables, from 0, and a key"))?;
            Ok(format!("{first}[{index}].{}", set(inner, rest, value)?))
        }
        _ => Err(format!("`{first}` is not a table")),
    }
}
