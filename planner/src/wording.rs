//! Figures as people read them.

use std::fmt::Display;

/// `1,200`, `1,200.50`.
pub fn with_thousands(number: impl Display) -> String {
    let mut text = number.to_string();
    let whole_digits = text.find('.').unwrap_or(text.len());
    for place in (1..whole_digits).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// `1 job`, `1,200 jobs`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = with_thousands(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
