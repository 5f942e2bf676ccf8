//! The kinds of value in a config that are written as text.

use std::net::SocketAddr;
use std::time::Duration;

use bytesize::{ByteSize, MIB};
use nodetide_pool::Per;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// Ten years: far from where clock arithmetic overflows.
pub const LONGEST_DURATION: Duration = Duration::from_hours(24 * 3650);

/// Deserializes `$kind` from a string through `$parse`, saying what is `$expected` if that gives nothing.
macro_rules! from_text {
    ($kind:ident, $expected:literal, $parse:expr) => {
        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let value = toml::Value::deserialize(deserializer)?;
                let parsed = value.as_str().map(str::trim).and_then($parse);
                parsed.map(Self).ok_or_else(|| D::Error::custom(format_args!("expected {}, found {value}", $expected)))
            }
        }
    };
}

/// A duration that may be zero.
#[derive(Clone, Copy)]
pub struct Span(pub Duration);
from_text!(Span, r#"a duration such as "30s" or "10m", up to ten years"#, span);

#[derive(Clone, Copy)]
pub struct Period(pub Duration);
from_text!(Period, r#"a duration above zero such as "30s" or "10m", up to ten years"#, period);

#[derive(Clone, Copy)]
pub struct AutoOrSpan(pub Option<Duration>);
from_text!(AutoOrSpan, r#""auto" or a duration such as "30s" or "10m""#, |text| word_or("auto", text, span));

#[derive(Clone, Copy)]
pub struct AutoOrPeriod(pub Option<Duration>);
from_text!(AutoOrPeriod, r#""auto" or a duration above zero such as "30s""#, |text| word_or("auto", text, period));

#[derive(Clone, Copy)]
pub struct Mebibytes(pub u32);
from_text!(Mebibytes, r#"a size with its unit, such as "8GiB" or "500MiB""#, mebibytes);

#[derive(Clone, Copy)]
pub struct Listen(pub Option<SocketAddr>);
from_text!(Listen, r#""off" or an address such as "127.0.0.1:8989""#, |text| word_or("off", text, address));

#[derive(Clone, Copy)]
pub struct BudgetPeriod(pub Per);
from_text!(BudgetPeriod, r#""day", "week" or "month""#, |text: &str| {
    [Per::Day, Per::Week, Per::Month].into_iter().find(|per| text.eq_ignore_ascii_case(&per.to_string()))
});

fn span(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|span| *span <= LONGEST_DURATION)
}

fn period(text: &str) -> Option<Duration> {
    span(text).filter(|span| span.as_millis() > 0)
}

fn word_or<T>(word: &str, text: &str, parse: fn(&str) -> Option<T>) -> Option<Option<T>> {
    if text.eq_ignore_ascii_case(word) { Some(None) } else { parse(text).map(Some) }
}

fn mebibytes(text: &str) -> Option<u32> {
    let size: ByteSize = text.ends_with(char::is_alphabetic).then(|| text.parse().ok())??;
    (size.as_u64() / MIB).try_into().ok()
}

fn address(text: &str) -> Option<SocketAddr> {
    text.replace("localhost:", "127.0.0.1:").parse().ok()
}

/// A program and its arguments. Its errors never repeat it, since an argument may be secret.
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // serde's own message for a wrong type would quote the value.
        let words = Option::<Vec<String>>::deserialize(deserializer).unwrap_or(Some(Vec::new()));
        let words = words.ok_or_else(|| D::Error::missing_field("command"))?;
        match words.split_first() {
            Some((program, arguments)) if !program.is_empty() => {
                Ok(Self { program: program.clone(), arguments: arguments.to_vec() })
            }
            _ => Err(D::Error::custom(r#"expected a list of a program and its arguments, such as ["./cloud.sh"]"#)),
        }
    }
}
