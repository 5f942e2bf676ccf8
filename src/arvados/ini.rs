//! INI files by the rules of Python 2's ConfigParser. No error repeats a value, since any might be a secret.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::table::printable;

const DEFAULTS: &str = "DEFAULT";
const MOST_INTERPOLATIONS: u32 = 20;
const MOST_LINES: usize = 10_000;
const LONGEST_LINE: usize = 10_000;

pub struct Ini<'a> {
    label: &'a str,
    sections: Vec<String>,
    entries: Vec<Entry>,
    /// By section and key, in lower case. Of a repeated key, the last counts.
    places: HashMap<[String; 2], usize>,
}

pub struct Entry {
    pub section: String,
    pub key: String,
    value: String,
    line: usize,
    is_taken: Cell<bool>,
}

impl<'a> Ini<'a> {
    pub fn parse(label: &'a str, text: &str) -> Result<Self> {
        let mut ini = Self { label, sections: Vec::new(), entries: Vec::new(), places: HashMap::new() };
        let mut indent_of_key = None;
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            ensure!(number <= MOST_LINES, "{label} has more than {MOST_LINES} lines");
            ensure!(line.len() <= LONGEST_LINE, "{label}:{number}: the line is longer than {LONGEST_LINE} bytes");
            let content = without_comment(line).trim();
            let indent = line.len() - line.trim_start().len();
            if content.is_empty() {
                continue;
            }
            if let Some(entry) = ini.entries.last_mut().filter(|_| indent_of_key.is_some_and(|least| indent > least)) {
                entry.value.extend(["\n", content]);
            } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                ini.sections.push(printable(&name.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned());
                indent_of_key = None;
            } else {
                ini.add_entry(content, number).with_context(|| format!("{label}:{number}"))?;
                indent_of_key = Some(indent);
            }
        }
        Ok(ini)
    }

    fn add_entry(&mut self, content: &str, line: usize) -> Result<()> {
        let section = self.sections.last().context("expected a section, such as [Daemon]")?.clone();
        let (key, value) = content.split_once(['=', ':']).context("expected `key = value` or a section")?;
        let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
        self.places.insert([&section, &key].map(|word| word.to_ascii_lowercase()), self.entries.len());
        self.entries.push(Entry { section, key, value, line, is_taken: Cell::new(false) });
        Ok(())
    }

    /// In the file's order, and again if repeated.
    pub fn sections(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(String::as_str)
    }

    /// Reads a value through `parse`, and counts its key as carried over.
    pub fn take<T>(
        &self,
        section: &str,
        key: &str,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>> {
        let Some(entry) = self.find(section, key) else { return Ok(None) };
        entry.is_taken.set(true);
        let value = self.interpolate(section, &entry.value, &mut { MOST_INTERPOLATIONS });
        let parsed = value.and_then(|value| parse(&value).map_err(|expected| anyhow!("expected {expected}")));
        parsed.map(Some).with_context(|| format!("{}:{}: [{section}] {key}", self.label, entry.line))
    }

    pub fn require<T>(&self, section: &str, key: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<T> {
        self.take(section, key, parse)?.with_context(|| format!("{}: [{section}] has no `{key}`", self.label))
    }

    pub fn untaken(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_taken.get())
    }

    fn find(&self, section: &str, key: &str) -> Option<&Entry> {
        let within = |section| self.places.get(&[section, key].map(str::to_ascii_lowercase));
        within(section).or_else(|| within(DEFAULTS)).map(|&place| &self.entries[place])
    }

    /// Fills in each `%(key)s`.
    fn interpolate(&self, section: &str, mut value: &str, budget: &mut u32) -> Result<String> {
        let mut filled = String::new();
        while let Some((before, rest)) = value.split_once("%(") {
            let Some((entry, after)) =
                rest.split_once(")s").and_then(|(key, after)| Some((self.find(section, key)?, after)))
            else {
                bail!("a %(key)s in it names no key of its section or of [{DEFAULTS}]");
            };
            *budget = budget.checked_sub(1).context("its %(key)s parts never end")?;
            filled.extend([before, &self.interpolate(section, &entry.value, budget)?]);
            value = after;
        }
        Ok((filled + value).replace("%%", "%"))
    }
}

/// Python allows only `;` after a value, but the example that Arvados shipped has `#` there.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with(char::is_whitespace);
    line.match_indices([';', '#']).find(starts_comment).map_or(line, |(at, _)| &line[..at])
}
