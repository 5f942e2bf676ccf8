//! `[[schedule]]`.

use jiff::civil::Time as TimeOfDay;
use jiff::tz::TimeZone;
use nodetide_planner::{Money, Name, Rules};
use nodetide_pool::Schedule;
use serde::Deserialize;

use super::document::{Problem, require};
use super::rules::MOST_NODES;
use super::spend::time_zone;

const MOST_SCHEDULES: usize = 1000;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ScheduleTable {
    days: Option<toml::Value>,
    from: Option<toml::Value>,
    until: Option<toml::Value>,
    time_zone: Option<String>,
    partition: Option<Name>,
    min_nodes: Option<u32>,
    max_nodes: Option<u32>,
    max_total_price: Option<Money>,
}

pub fn read(tables: &[ScheduleTable], rules: &Rules, usual_zone: &TimeZone) -> Result<Vec<Schedule>, Problem> {
    require(
        tables.len() <= MOST_SCHEDULES,
        "schedule",
        format_args!("there may be at most {MOST_SCHEDULES} schedules"),
    )?;
    let each = tables.iter().enumerate();
    each.map(|(index, table)| schedule(table, &format!("schedule[{index}]"), rules, usual_zone)).collect()
}

/// A minimum that its own scope's cap forbids is probably not meant.
pub fn doubts(schedules: &[Schedule], rules: &Rules) -> Vec<Problem> {
    let doubt = |(index, schedule): (usize, &Schedule)| {
        let max_nodes = schedule.max_nodes.unwrap_or(rules.limits_of(schedule.partition).max_nodes);
        let why = format!("max_nodes = {max_nodes} comes first");
        (schedule.min_nodes? > max_nodes).then(|| Problem::new(format!("schedule[{index}].min_nodes"), why))
    };
    schedules.iter().enumerate().filter_map(doubt).collect()
}

fn schedule(table: &ScheduleTable, key: &str, rules: &Rules, usual_zone: &TimeZone) -> Result<Schedule, Problem> {
    let ScheduleTable { min_nodes, max_nodes, max_total_price, .. } = *table;
    let changes_a_limit = min_nodes.is_some() || max_nodes.is_some() || max_total_price.is_some();
    require(changes_a_limit, key, "it changes nothing: give it min_nodes, max_nodes or max_total_price")?;
    let is_sensible = max_nodes.is_none_or(|max| max <= MOST_NODES);
    require(is_sensible, format!("{key}.max_nodes"), format_args!("must be at most {MOST_NODES}"))?;
    let wrong = |field: &str, expected: &str, found: &toml::Value| {
        Problem::new(format!("{key}.{field}"), format_args!("expected {expected}, found {found}"))
    };
    let time = |field, given: &Option<toml::Value>| match given {
        Some(value) => {
            time_of_day(value).ok_or_else(|| wrong(field, r#"a time of day such as "08:00" or "18:30""#, value))
        }
        None => Ok(TimeOfDay::midnight()),
    };
    let find = |name: &Name| {
        let unknown = || Problem::new(format!("{key}.partition"), format_args!("there is no partition {name:?}"));
        rules.find_partition(name).ok_or_else(unknown)
    };
    Ok(Schedule {
        partition: table.partition.as_ref().map(find).transpose()?,
        days: match &table.days {
            Some(value) => {
                days(value).ok_or_else(|| wrong("days", r#"days such as "Mon-Fri" or "Sat, Sun""#, value))?
            }
            None => [true; 7],
        },
        from: time("from", &table.from)?,
        until: time("until", &table.until)?,
        time_zone: match &table.time_zone {
            Some(name) => time_zone(name, &format!("{key}.time_zone"))?,
            None => usual_zone.clone(),
        },
        min_nodes,
        max_nodes,
        max_total_price,
    })
}

/// `8:00`, `08:00:30`, `24:00` or `6:30 pm`.
fn time_of_day(value: &toml::Value) -> Option<TimeOfDay> {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.replace(' ', ""));
    let text = if text == "24:00" { "0:00" } else { &text };
    ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I%p"].into_iter().find_map(|format| TimeOfDay::strptime(format, text).ok())
}

/// Days and ranges of days, as one text or a list. A range may run over the weekend, as `Fri-Mon` does.
fn days(value: &toml::Value) -> Option<[bool; 7]> {
    let parts: Vec<&str> = match value {
        toml::Value::Array(items) => items.iter().map(toml::Value::as_str).collect::<Option<_>>()?,
        _ => value.as_str()?.split([',', ';']).collect(),
    };
    let day = |word: &str| {
        let word = word.trim().to_lowercase();
        DAYS.iter().position(|day| word.len() >= 2 && day.starts_with(&word))
    };
    let mut days = [false; 7];
    for part in parts {
        let (first, last) = part.split_once(['-', '\u{2013}']).unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|later| days[(first + later) % 7] = true);
    }
    days.contains(&true).then_some(days)
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    #[test]
    fn days_are_read_however_they_are_spelt() {
        let long_weekend = Some([true, false, false, false, true, true, true]);
        for text in ["Fri-Mon", "mon, FRI - sunday", "Mo;Fr\u{2013}Su"] {
            assert_eq!(days(&text.into()), long_weekend, "{text}");
        }
        assert_eq!(days(&vec!["Mon", "Fri-Sun"].into()), long_weekend);
        assert_eq!(["", "T", "Mon-", "weekdays"].map(|text| days(&text.into())), [None; 4]);
    }

    #[test]
    fn times_are_read_however_they_are_spelt() {
        let read = |text: &str| time_of_day(&text.into());
        assert_eq!(["18:00", "18:00:00", "6pm", "6:00 PM"].map(read), [Some(time(18, 0, 0, 0)); 4]);
        assert_eq!(["0:00", "24:00"].map(read), [Some(TimeOfDay::midnight()); 2]);
        assert_eq!(["25:00", "8", "noon"].map(read), [None; 3]);
    }
}
