//! Slurm's short form of a list of nodes: `a,b[1-3,07]`.

use nodetide_planner::Name;

use crate::limits;

const MOST_NAMES: usize = limits::NODES as usize;
/// That of a host.
const LONGEST_NAME: usize = 255;

/// A list that is malformed or impossibly long gives none.
pub fn expand(list: &str) -> Option<Vec<Name>> {
    let mut in_brackets = false;
    let is_separator = |letter| {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        letter == ',' && !in_brackets
    };
    let mut names = Vec::new();
    for pattern in list.split(is_separator).filter(|pattern| !pattern.is_empty()) {
        names.extend(expand_pattern(pattern, MOST_NAMES.checked_sub(names.len())?)?.into_iter().map(Name::from));
    }
    Some(names)
}

fn expand_pattern(pattern: &str, most: usize) -> Option<Vec<String>> {
    let mut pieces = pattern.split('[');
    let mut names = vec![pieces.next()?.to_owned()];
    for piece in pieces {
        let (ranges, tail) = piece.split_once(']')?;
        let numbers = expand_ranges(ranges, most / names.len())?;
        if names.iter().chain(&numbers).map(String::len).max()? + tail.len() > LONGEST_NAME {
            return None;
        }
        names =
            names.iter().flat_map(|head| numbers.iter().map(move |number| format!("{head}{number}{tail}"))).collect();
    }
    Some(names)
}

fn expand_ranges(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) = (first.len(), first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        if width > LONGEST_NAME || last.checked_sub(first)? >= most - numbers.len() {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        assert_eq!(expand("a,b[09-10,3],r[1-2]n[5]x").unwrap(), ["a", "b09", "b10", "b3", "r1n5x", "r2n5x"]);
    }

    #[test]
    fn broken_and_endless_lists_are_refused() {
        let (padded, long) = (format!("a[{}-9]", "0".repeat(70_000)), format!("{}[1-99999]", "a".repeat(70_000)));
        for list in ["a[1", "a[2-1]", "a[]", "a[0-99999999999]", "a[1-999]b[1-999]", &padded, &long] {
            assert_eq!(expand(list), None, "{list}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_range_gives_each_of_its_names(head in "[a-z][a-z0-9-]{0,8}", first in 0..200u32, span in 0..20u32) {
            let names: Vec<_> = (first..=first + span).map(|number| format!("{head}{number}")).collect();
            prop_assert_eq!(expand(&format!("{head}[{first}-{}]", first + span)).unwrap(), names);
        }

        #[test]
        fn no_list_panics(list in r"[\[\]0-9,aé-]{0,10}") {
            expand(&list);
        }
    }
}
