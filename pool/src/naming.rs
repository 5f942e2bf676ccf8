//! A node's name is `OWNER-BATCH-INDEX`, with a random batch id, and is never reused.

use nodetide_planner::Name;

/// 41 bits, and short enough that usual names stay inline in a [`Name`].
const BATCH_ID_LENGTH: usize = 8;
/// Stands between the name and the id of a second instance that the cloud made under one name.
const TWIN_MARK: char = '~';

/// Begins with a letter, so that no scheduler reads `BATCH-INDEX` as a range.
pub fn new_batch_id(random: &mut fastrand::Rng) -> Name {
    (0..BATCH_ID_LENGTH).map(|place| if place == 0 { random.lowercase() } else { random.digit(36) }).collect()
}

pub fn node_name(owner: &str, batch: &str, index: usize) -> Name {
    format!("{owner}-{batch}-{index}").into()
}

pub(crate) fn is_named_for(owner: &str, name: &str) -> bool {
    let parts = name.strip_prefix(owner).and_then(|rest| rest.strip_prefix('-')?.split_once('-'));
    parts.is_some_and(|(batch, index)| batch.len() == BATCH_ID_LENGTH && index.parse::<u32>().is_ok())
}

pub(crate) fn batch_id(name: &str) -> &str {
    name.rsplit('-').nth(1).unwrap_or_default()
}

pub(crate) fn twin_name(name: &str, id: &str) -> Name {
    format!("{name}{TWIN_MARK}{id}").into()
}

/// The name that the cloud and the cluster know, if `name` is a twin's.
pub(crate) fn twin_of(name: &str) -> Option<&str> {
    name.split_once(TWIN_MARK).map(|(original, _)| original)
}
