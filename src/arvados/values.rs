//! Its values. Each error is what was expected.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use nodetide_planner::Money;

use crate::settings::LONGEST_DURATION;

type Parsed<T> = Result<T, &'static str>;

pub fn text(value: &str) -> Parsed<String> {
    Ok(value.to_owned())
}

pub fn count(value: &str) -> Parsed<u32> {
    value.parse().or(Err("a whole number, 0 or more"))
}

pub fn positive(value: &str) -> Parsed<u32> {
    count(value).ok().filter(|&count| count > 0).ok_or("a whole number above 0")
}

pub fn money(value: &str) -> Parsed<Money> {
    value.parse::<f64>().ok().and_then(|amount| amount.try_into().ok()).ok_or("a price such as 0.096")
}

pub fn fraction(value: &str) -> Parsed<f64> {
    value.parse().ok().filter(|&part| part > 0.0 && part <= 1.0).ok_or("a number above 0 and at most 1")
}

pub fn flag(value: &str) -> Parsed<bool> {
    match value.to_lowercase().as_str() {
        "1" | "yes" | "true" | "on" => Ok(true),
        "0" | "no" | "false" | "off" => Ok(false),
        _ => Err("yes or no"),
    }
}

pub fn seconds(value: &str) -> Parsed<Duration> {
    duration(value, 1000.0).ok_or("a number of seconds")
}

pub fn windows(value: &str) -> Parsed<Vec<Duration>> {
    let lengths: Option<Vec<Duration>> = value.split(',').map(|minutes| duration(minutes.trim(), 60_000.0)).collect();
    lengths.filter(|lengths| lengths.len() >= 2).ok_or("two or more numbers of minutes, with commas between")
}

/// Its configs say "never" with a huge number.
fn duration(value: &str, millis_per_unit: f64) -> Option<Duration> {
    let units = value.parse().ok().filter(|&units: &f64| units >= 0.0)?;
    Some(Duration::from_millis((units * millis_per_unit).round() as u64).min(LONGEST_DURATION))
}

/// A negative port turns the server off.
pub fn port(value: &str) -> Parsed<Option<u16>> {
    match value.parse::<i32>() {
        Ok(..0) => Ok(None),
        _ => value.parse().map(Some).or(Err("a port number, or -1")),
    }
}

pub fn address(value: &str) -> Parsed<IpAddr> {
    match value {
        "" => Ok(Ipv4Addr::UNSPECIFIED.into()),
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => value.parse().or(Err("an IP address")),
    }
}

pub fn level(value: &str) -> Parsed<&'static str> {
    match value.to_uppercase().as_str() {
        "DEBUG" => Ok("debug"),
        "INFO" => Ok("info"),
        "WARN" | "WARNING" => Ok("warn"),
        "ERROR" | "CRITICAL" => Ok("error"),
        _ => Err("DEBUG, INFO, WARNING, ERROR or CRITICAL"),
    }
}
