//! The small notations in Slurm's output: records, amounts, durations and array task lists.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use nodetide_planner::Name;

use crate::limits;

/// Between the columns that we ask `squeue` for.
pub const SEPARATOR: char = '\x1f';
/// How every reason and comment of ours begins.
pub const OUR_MARK: &str = "nodetide:";

/// The time now, as the tools are told to print times.
pub fn epoch_seconds() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A line of `Key=value` pairs. Free text comes late in a line, so the first mention of a key is the true one.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a str);

impl<'a> Record<'a> {
    /// The lines of `text` that begin with `key`.
    pub fn all(text: &'a str, key: &str) -> impl Iterator<Item = Self> {
        text.lines().filter(move |line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with('='))).map(Self)
    }

    /// From the key's value to the end of the line.
    pub fn rest(self, key: &str) -> Option<&'a str> {
        let starts = self.0.match_indices(key).map(|(at, _)| at);
        starts
            .filter(|&at| at == 0 || matches!(self.0.as_bytes()[at - 1], b' ' | b'{'))
            .find_map(|at| self.0[at + key.len()..].strip_prefix('='))
    }

    /// Empty if the key is absent or has no value.
    pub fn get(self, key: &str) -> &'a str {
        value(self.rest(key).and_then(|rest| rest.split([' ', '\n']).next()).unwrap_or_default())
    }

    pub fn number<T: FromStr>(self, key: &str) -> Option<T> {
        self.get(key).parse().ok()
    }

    pub fn names(self, key: &str) -> Vec<Name> {
        items(self.get(key)).map(Name::from).collect()
    }
}

/// The output of `scontrol show config`.
pub struct Config(pub String);

impl Config {
    pub fn get(&self, key: &str) -> &str {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim() == key).map_or("", |(_, text)| value(text.trim()))
    }
}

/// Turns Slurm's words for nothing into the empty string.
pub fn value(text: &str) -> &str {
    if matches!(text, "(null)" | "N/A") { "" } else { text }
}

pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|item| !item.is_empty())
}

/// `1.5K` is 1536. `unit` is the letter that a bare number stands for: `M` for memory.
fn scaled(text: &str, unit: char) -> Option<u64> {
    const UNITS: &str = " KMGTP";
    let (number, letter) = text
        .char_indices()
        .next_back()
        .filter(|(_, last)| last.is_ascii_uppercase())
        .map_or((text, unit), |(at, letter)| (&text[..at], letter));
    let steps = UNITS.find(letter)? as i32 - UNITS.find(unit)? as i32;
    let number: f64 = number.parse().ok().filter(|_| number.starts_with(|first: char| first.is_ascii_digit()))?;
    Some((number * 1024f64.powi(steps)).ceil() as u64)
}

pub fn mebibytes(text: &str) -> Option<u32> {
    scaled(text, 'M').map(|amount| amount.try_into().unwrap_or(u32::MAX))
}

/// A list such as `cpu=4,mem=8G,gres/gpu=1`, with memory in MiB.
pub fn trackables(list: &str) -> Vec<(Name, u64)> {
    let amount = |(name, text): (&str, &str)| Some((name.into(), scaled(text, if name == "mem" { 'M' } else { ' ' })?));
    items(list).filter_map(|item| item.split_once('=')).filter_map(amount).collect()
}

/// A generic resource, such as a GPU.
#[derive(Debug, PartialEq, Eq)]
pub struct Gres<'a> {
    pub name: &'a str,
    pub kind: Option<&'a str>,
    pub count: u32,
}

impl<'a> Gres<'a> {
    /// As a node lists them: `gpu:a100:2(IDX:0,3),fpga:1`.
    pub fn of_node(list: &'a str) -> impl Iterator<Item = Self> {
        let outside_brackets = list.split(')').map(|piece| piece.split('(').next().unwrap_or_default());
        // An untyped resource in use is `gpu:(null):2`, which leaves `gpu:` and `:2`.
        let mut name = "";
        outside_brackets.flat_map(items).filter_map(move |item| match item.strip_suffix(':') {
            Some(untyped) => {
                name = untyped;
                None
            }
            None if item.starts_with(':') => Some(Self { name, ..Self::parse(item) }),
            None => Some(Self::parse(item)),
        })
    }

    /// As a job asks for them: `gres:gpu:2`, `gres/gpu:a100:2`, `cpu=4,gres/gpu=2` or, by default, `gpu:2`.
    pub fn of_job(list: &'a str) -> impl Iterator<Item = Self> {
        let named = items(list).map(|item| item.trim_start_matches("gres:").trim_start_matches("gres/"));
        named.filter(|item| !item.starts_with("cpu=")).map(Self::parse)
    }

    fn parse(item: &'a str) -> Self {
        let counted = item.rsplit_once([':', '=']).and_then(|(what, count)| Some((what, scaled(count, ' ')?)));
        let (what, count) = counted.unwrap_or((item, 1));
        let (name, kind) = what.split_once(':').map_or((what, None), |(name, kind)| (name, Some(kind)));
        Self { name, kind, count: count.try_into().unwrap_or(u32::MAX) }
    }

    pub fn is_gpu(&self) -> bool {
        self.name == "gpu"
    }
}

/// `[[DAYS-]HOURS:]MINUTES:SECONDS`. Words such as `UNLIMITED`, and zero, give none.
pub fn duration(text: &str) -> Option<Duration> {
    let mut seconds = 0;
    for (part, unit) in text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]) {
        seconds += u64::from(part.parse::<u32>().ok()?) * unit;
    }
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

/// The tasks of an array, such as `1,4-20:2%5`.
#[derive(Debug, PartialEq, Eq)]
pub struct Tasks {
    pub count: u32,
    /// How many of the array's tasks may run at once.
    pub throttle: Option<u32>,
}

impl Tasks {
    pub fn parse(text: &str) -> Option<Self> {
        let (list, throttle) = text.split_once('%').map_or((text, None), |(list, most)| (list, Some(most)));
        let mut count: u32 = 0;
        for item in items(list) {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let span = last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?;
            count = count.saturating_add(span.checked_div(step.parse().ok()?)?).saturating_add(1);
        }
        let throttle = throttle.map(str::parse).transpose().ok()?.filter(|&most| most > 0);
        (count <= limits::COPIES).then_some(Self { count: count.max(1), throttle })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_key_is_not_found_inside_another_key_or_in_later_free_text() {
        let record = Record("NodeName=a CurrentState=x State=IDLE Gres=(null) Reason=set State=DOWN");
        assert_eq!([record.get("State"), record.get("Gres"), record.get("Name")], ["IDLE", "", ""]);
    }

    #[test]
    fn memory_comes_in_mebibytes() {
        let read = ["0", "100M", "62.50G", "2T", "512K", "many", "-1"].map(mebibytes);
        assert_eq!(read, [Some(0), Some(100), Some(64_000), Some(2 << 20), Some(1), None, None]);
    }

    #[test]
    fn gpus_are_read_in_every_spelling() {
        let gpu = |kind, count| Gres { name: "gpu", kind, count };
        let asked = "gres:gpu,gres:gpu:2,gres/gpu:a100,gres/gpu:1g.5gb:3,cpu=2,gres/gpu=4,gres/gpu:t4=5";
        let typed = [gpu(Some("a100"), 1), gpu(Some("1g.5gb"), 3)];
        let expected = [gpu(None, 1), gpu(None, 2)].into_iter().chain(typed).chain([gpu(None, 4), gpu(Some("t4"), 5)]);
        assert_eq!(Gres::of_job(asked).collect::<Vec<_>>(), expected.collect::<Vec<_>>());

        let used = Gres::of_node("gpu:t4:2(IDX:0,3),gpu:(null):1(IDX:1),gpu:4(S:0-1),gpu:0");
        assert_eq!(used.collect::<Vec<_>>(), [gpu(Some("t4"), 2), gpu(None, 1), gpu(None, 4), gpu(None, 0)]);
    }

    #[test]
    fn durations_have_up_to_four_parts() {
        let seconds = ["10:00", "1:00:00", "1-02:04:00", "0:00", "UNLIMITED"]
            .map(|text| duration(text).map(|span| span.as_secs()));
        assert_eq!(seconds, [Some(600), Some(3600), Some(93_840), None, None]);
    }

    #[test]
    fn an_array_larger_than_slurm_allows_is_unreadable() {
        assert_eq!(Tasks::parse("0-4000000").map(|tasks| tasks.count), Some(4_000_001));
        assert_eq!(Tasks::parse("0-4294967295"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn tasks_are_counted_as_if_listed(ranges in prop::collection::vec((0..900u32, 0..90u32, 1..7usize), 1..9)) {
            let list: Vec<_> = ranges.iter().map(|(first, span, step)| format!("{first}-{}:{step}", first + span)).collect();
            let count = ranges.iter().flat_map(|&(first, span, step)| (first..=first + span).step_by(step)).count();
            let read = Tasks::parse(&format!("{}%3", list.join(",")));
            prop_assert_eq!(read, Some(Tasks { count: count as u32, throttle: Some(3) }));
        }

        #[test]
        fn a_duration_is_read_as_slurm_prints_it(seconds in 1..40_000_000u64) {
            let (days, hours, rest) = (seconds / 86_400, seconds / 3600 % 24, format!("{:02}:{:02}", seconds / 60 % 60, seconds % 60));
            let text = if days > 0 { format!("{days}-{hours:02}:{rest}") } else { format!("{hours}:{rest}") };
            prop_assert_eq!(duration(&text), Some(Duration::from_secs(seconds)));
        }

        #[test]
        fn a_record_gives_each_key_its_first_value(pairs in prop::collection::vec(("[AB]{1,3}", "[AB=é:]{1,4}"), 1..9)) {
            let line: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
            for (key, _) in &pairs {
                let (_, first) = pairs.iter().find(|(own, _)| own == key).unwrap();
                prop_assert_eq!(Record(&line.join(" ")).get(key).to_owned(), first.clone());
            }
        }

        #[test]
        fn gpus_are_read_alike_from_jobs_and_nodes(kind in prop::option::of("[a-z][a-z0-9._-]{0,8}"), count in 0..999u32) {
            let typed = kind.as_ref().map_or(String::new(), |kind| format!(":{kind}"));
            let expected = [Gres { name: "gpu", kind: kind.as_deref(), count }];
            for asked in [format!("gres:gpu{typed}:{count}"), format!("cpu=2,gres/gpu{typed}={count}")] {
                prop_assert!(Gres::of_job(&asked).collect::<Vec<_>>() == expected, "{asked}");
            }
            let listed = format!("gpu{typed}:{count}(IDX:0,2-3)");
            prop_assert!(Gres::of_node(&listed).collect::<Vec<_>>() == expected, "{listed}");
        }

        #[test]
        fn no_text_makes_a_notation_panic(text in "(gres|gpu|4294967295|[-0-9:,%=()KMG.é {]){0,12}") {
            let _ = (Tasks::parse(&text), duration(&text), trackables(&text), Record(&text).get("gpu"));
            let _ = (Gres::of_node(&text).count(), Gres::of_job(&text).count());
        }
    }
}
