//! From an instance's launch index to the index in its name.
//!
//! One launch has one set of tags, so a tag lists the indexes of all its instances: `200` for those from 200 on, or
//! with gaps `200+d`, where the bits of each hex digit, lowest first, say which of the next four are there.

pub const INDEXES_TAG: &str = "nodetide-indexes";
/// How far apart the indexes of one launch may lie, for the tag to fit in 256 characters.
pub const WIDEST_SPAN: usize = 1000;

pub fn is_unbroken(ascending: &[usize]) -> bool {
    ascending.windows(2).all(|pair| pair[0] + 1 == pair[1])
}

pub fn encode(ascending: &[usize]) -> String {
    let first = ascending[0];
    if is_unbroken(ascending) {
        return first.to_string();
    }
    let mut digits = vec![0u8; (ascending[ascending.len() - 1] - first) / 4 + 1];
    for offset in ascending.iter().map(|index| index - first) {
        digits[offset / 4] |= 1 << (offset % 4);
    }
    digits.iter().fold(format!("{first}+"), |text, digit| format!("{text}{digit:x}"))
}

pub fn index_at(tag: &str, launch_index: usize) -> Option<usize> {
    let Some((first, digits)) = tag.split_once('+') else { return launch_index.checked_add(tag.parse().ok()?) };
    let bits =
        digits.chars().map_while(|digit| digit.to_digit(16)).flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1));
    let (offset, _) = bits.enumerate().filter(|&(_, bit)| bit == 1).nth(launch_index)?;
    offset.checked_add(first.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_tag_of_living_instances_keeps_its_meaning() {
        assert_eq!([encode(&[200, 201]), encode(&[200, 202, 203]), encode(&[1, 5])], ["200", "200+d", "1+11"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_indexes_come_back_from_a_tag_that_fits(indexes in btree_set(0..WIDEST_SPAN, 1..20)) {
            let indexes = Vec::from_iter(indexes);
            let tag = encode(&indexes);
            prop_assert!(tag.len() <= 256);
            prop_assert_eq!((0..indexes.len()).filter_map(|place| index_at(&tag, place)).collect::<Vec<_>>(), indexes);
        }

        #[test]
        fn an_edited_tag_never_panics(tag in "[0-9]{0,21}[+]?[0-9a-hé]{0,4}", place: usize) {
            index_at(&tag, place);
        }
    }
}
