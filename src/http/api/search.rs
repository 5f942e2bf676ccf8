//! The `q` of a list: rows that hold a text, in any letter case.

use std::fmt::Display;

pub struct Search<'a, Reason> {
    wanted: String,
    /// Neighbours mostly share their reason, and writing it out is the costly part.
    last: Option<(&'a Reason, bool)>,
}

impl<'a, Reason: Display + PartialEq> Search<'a, Reason> {
    pub fn new(text: Option<&str>) -> Self {
        Self { wanted: text.unwrap_or_default().to_lowercase(), last: None }
    }

    pub fn is_for_all(&self) -> bool {
        self.wanted.is_empty()
    }

    pub fn finds(&mut self, names: &[&str], reason: Option<&'a Reason>) -> bool {
        self.is_for_all()
            || names.iter().any(|name| self.is_in(name))
            || reason.is_some_and(|reason| self.is_in_reason(reason))
    }

    fn is_in_reason(&mut self, reason: &'a Reason) -> bool {
        let known = self.last.filter(|(last, _)| *last == reason);
        let is_found = known.map_or_else(|| self.is_in(&reason.to_string()), |(_, is_found)| is_found);
        self.last = Some((reason, is_found));
        is_found
    }

    fn is_in(&self, text: &str) -> bool {
        let needs_lowering = text.chars().any(char::is_uppercase);
        if needs_lowering { text.to_lowercase().contains(&self.wanted) } else { text.contains(&self.wanted) }
    }
}
