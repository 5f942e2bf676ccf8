//! Small things that the clouds with JSON APIs have in common.

use std::path::Path;
use std::sync::Arc;

use nodetide_planner::{Name, Size};
use nodetide_pool::{Instance, InstanceState, OWNER_TAG, RefusalKind, SIZE_TAG, Tags};
use reqwest::Url;
use reqwest::header::HeaderValue;
use serde_json::Value;

use super::{BadKey, Fault, Launch};

/// The longest name that a node can have.
const LONGEST_NAME: usize = 63;

/// `path` beneath `base`. Whatever it holds but `/` stays text.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path.split('/').filter(|segment| !segment.is_empty()));
    }
    url
}

pub fn url_or(given: &Option<Url>, default: &'static str) -> Url {
    given.clone().unwrap_or_else(|| default.parse().expect("the default is a URL"))
}

/// Drops the members that are `null`, so that `json!` can take an `Option` for an optional field.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let kept = members.into_iter().filter(|(_, member)| !member.is_null());
            kept.map(|(key, member)| (key, without_nulls(member))).collect()
        }
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(without_nulls).collect(),
        other => other,
    }
}

pub fn secret_header(text: &str) -> Result<HeaderValue, Fault> {
    let mut value = HeaderValue::from_str(text).map_err(|_| Fault::unknown("the token is not plain text"))?;
    value.set_sensitive(true);
    Ok(value)
}

pub fn read_text(path: &Path) -> Result<String, Fault> {
    std::fs::read_to_string(path)
        .map_err(|error| Fault::unknown(format_args!("cannot read {}: {error}", path.display())))
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// What the status alone says, for a code that the driver does not know.
pub fn refusal_by_status(status: u16) -> Option<RefusalKind> {
    match status {
        429 => Some(RefusalKind::Throttled),
        401 | 403 => Some(RefusalKind::Auth),
        400 | 404 | 405 | 406 | 413 | 422 => Some(RefusalKind::Invalid),
        _ => None,
    }
}

/// `None` if the cloud says with one of `codes` that there is no such thing. A proxy's bare 404 says nothing.
pub fn unless_gone<T>(result: Result<T, Fault>, codes: &[&str]) -> Result<Option<T>, Fault> {
    match result {
        Err(fault) if fault.status == 404 && codes.contains(&fault.code.as_str()) => Ok(None),
        other => other.map(Some),
    }
}

/// Whose it is and its size are what its tags say.
pub fn tagged_instance(id: Name, name: Name, state: InstanceState, created: jiff::Timestamp, tags: Tags) -> Instance {
    let tag = |key: &str| tags.get(key).cloned().unwrap_or_default();
    let created = crate::time(created);
    Instance {
        id,
        name,
        size: tag(SIZE_TAG),
        owner: tag(OWNER_TAG),
        state,
        created,
        tags: Some(Arc::new(tags)),
        failure: None,
    }
}

pub fn user_data_fits(launch: &Launch, sizes: &[Size], most_bytes: usize) -> Result<(), BadKey> {
    let length = |size| launch.spec(size).user_data(&"n".repeat(LONGEST_NAME), None).map_or(0, |text| text.len());
    let longest = sizes.iter().map(length).max().unwrap_or(0);
    let too_large = format_args!("is {longest} bytes, but the cloud takes {most_bytes}");
    BadKey::unless(longest <= most_bytes, "user_data", too_large)
}

/// The items of a JSON list, or none if it is something else.
pub fn items_of(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}
