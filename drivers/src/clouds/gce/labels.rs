//! Our tags as labels, which hold up to 63 of `a-z`, `0-9`, `-` and `_`.
//!
//! Any other byte, and `_` itself, is `_` and two hex digits. A long value goes on under `KEY_1`, `KEY_2` and so on.

use std::collections::BTreeMap;

use nodetide_pool::Tags;

pub type Labels = BTreeMap<String, String>;

const LONGEST: usize = 63;
const OURS: &str = "nodetide-";

pub fn is_valid(key: &str, value: &str) -> bool {
    let fits = |text: &str| {
        text.chars().count() <= LONGEST
            && text.chars().all(|c| c.is_lowercase() || c.is_ascii_digit() || "-_".contains(c))
    };
    key.starts_with(char::is_lowercase) && fits(key) && fits(value)
}

fn escape(value: &str) -> String {
    let escaped = |byte| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    value.bytes().map(escaped).collect()
}

fn unescape(label: &str) -> Option<String> {
    let mut pieces = label.split('_');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

fn keys(key: &str) -> impl Iterator<Item = String> {
    std::iter::once(key.to_owned()).chain((1..).map(move |part| format!("{key}_{part}")))
}

pub fn encode(tags: &Tags) -> Labels {
    let mut labels = Labels::new();
    for (key, value) in tags {
        let escaped = escape(value);
        let parts =
            (0..escaped.len().max(1)).step_by(LONGEST).map(|start| escaped[start..].chars().take(LONGEST).collect());
        labels.extend(keys(key).zip(parts));
    }
    labels
}

/// Only ours. One that a person has edited into nonsense is left out.
pub fn decode(labels: &Labels) -> Tags {
    let value = |key| unescape(&keys(key).map_while(|key| labels.get(&key).map(String::as_str)).collect::<String>());
    let ours = labels.keys().filter(|key| key.starts_with(OURS) && !key.contains('_'));
    ours.filter_map(|key| Some((key.into(), value(key)?.into()))).collect()
}

/// For a value short enough for one label.
pub fn filter(key: &str, value: &str) -> String {
    format!("labels.{key} = \"{}\"", escape(value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_makes_valid_labels_and_comes_back(cluster in "\\PC{0,60}", size in "[a-f0-9_.-]{0,130}") {
            let tags = Tags::from([("nodetide-cluster".into(), cluster.into()), ("nodetide-size".into(), size.into())]);
            let labels = encode(&tags);
            prop_assert!(labels.iter().all(|(key, value)| is_valid(key, value)), "{labels:?}");
            prop_assert_eq!(decode(&labels), tags);
        }

        #[test]
        fn an_edited_label_does_not_spoil_the_others(edited in "[_é0-9a-z]{0,6}") {
            let labels = Labels::from([("nodetide-price".into(), edited), ("nodetide-owner".into(), "lab".into())]);
            prop_assert_eq!(&decode(&labels)["nodetide-owner"], "lab");
        }
    }
}
