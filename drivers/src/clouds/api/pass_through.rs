//! The key `request`: fields that a user adds to the create request.

use serde_json::{Map, Value};

/// Refused at any depth: they say whose a thing is, and whether it goes with its instance.
const PROTECTED_EVERYWHERE: [&str; 6] =
    ["tags", "labels", "tagspecification", "deleteontermination", "autodelete", "deleteoption"];

/// The clouds accept a field in several spellings.
fn normal(field: &str) -> String {
    field.replace('_', "").to_lowercase()
}

fn position(field: &str) -> Option<usize> {
    field.parse::<usize>().ok()?.checked_sub(1)
}

/// Tables are merged and lists are appended. A number picks an item of a list, counting from 1, and a dot in a key
/// leads into a table, as it does without quotes.
pub fn merge(body: &mut Value, fields: &Map<String, Value>) {
    for (path, value) in fields {
        // Such a key is a resource's name or id.
        let steps: Vec<&str> = if path.contains('/') { vec![path] } else { path.split('.').collect() };
        match (steps.into_iter().fold(&mut *body, member), value) {
            (target, Value::Object(inner)) if !inner.is_empty() || !target.is_null() => merge(target, inner),
            (Value::Array(items), Value::Array(more)) => items.extend(more.iter().cloned()),
            (target, _) => *target = value.clone(),
        }
    }
}

/// Made if it is missing. A position past the end of a list adds one item, and a field of a list is its first item's.
fn member<'a>(parent: &'a mut Value, field: &str) -> &'a mut Value {
    let place = position(field).filter(|_| !parent.is_object());
    if place.is_some() || parent.is_array() {
        let mut items = parent.as_array_mut().map(std::mem::take).unwrap_or_default();
        let index = place.unwrap_or(0).min(items.len());
        items.resize(items.len().max(index + 1), Value::Null);
        *parent = items.into();
        return if place.is_some() { &mut parent[index] } else { member(&mut parent[index], field) };
    }
    let members = parent.as_object_mut().map(std::mem::take).unwrap_or_default();
    let key = members.keys().find(|key| normal(key) == normal(field)).map_or(field, String::as_str).to_owned();
    *parent = members.into();
    &mut parent[key]
}

/// The first field that would change one of `protected`. These are paths with dots, and without list positions.
pub fn protected_field(fields: &Map<String, Value>, protected: &[&str]) -> Option<String> {
    let mut paths = Vec::new();
    fields.iter().for_each(|(field, value)| leaves(field.clone(), value, &mut paths));
    paths.into_iter().find(|path| {
        let steps: Vec<String> = path.split('.').filter(|step| step.parse::<usize>().is_err()).map(normal).collect();
        let overlaps = |other: &&str| other.split('.').zip(&steps).all(|(theirs, ours)| normal(theirs) == *ours);
        protected.iter().any(overlaps) || steps.iter().any(|step| PROTECTED_EVERYWHERE.contains(&step.as_str()))
    })
}

fn leaves(path: String, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, item)| leaves(format!("{path}.{key}"), item, found)),
        Value::Array(items) if !items.is_empty() => items.iter().for_each(|item| leaves(path.clone(), item, found)),
        _ => found.push(path),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tables_merge_lists_grow_and_a_number_picks_an_item() {
        let mut body = json!({ "disks": [{ "size": 1 }], "cpuOptions": { "a": 1 } });
        let fields = [
            json!({ "disks": { "1": { "interface": "NVME" } }, "cpu_options.b": 2, "ids": { "/a/b.c": {} } }),
            json!({ "disks": [{ "size": 2 }], "cpuOptions": {} }),
            json!({ "disks": { "size": 3 } }),
        ];
        fields.iter().for_each(|fields| merge(&mut body, fields.as_object().unwrap()));
        let disks = json!([{ "size": 3, "interface": "NVME" }, { "size": 2 }]);
        assert_eq!(body, json!({ "disks": disks, "cpuOptions": { "a": 1, "b": 2 }, "ids": { "/a/b.c": {} } }));
    }

    #[test]
    fn a_protected_field_is_found_however_it_is_written() {
        let found = |fields: Value| protected_field(fields.as_object().unwrap(), &["scheduling.provisioningModel"]);
        for fields in [
            json!({ "scheduling": { "provisioning_model": "SPOT" } }),
            json!({ "Scheduling.ProvisioningModel": "SPOT" }),
            json!({ "scheduling": 1 }),
            json!({ "scheduling": [] }),
            json!({ "disks": [{ "autoDelete": false }] }),
            json!({ "TagSpecification.1.Tag.1.Key": "a" }),
        ] {
            assert!(found(fields.clone()).is_some(), "{fields}");
        }
        assert_eq!(found(json!({ "scheduling": { "minNodeCpus": 4 }, "disks": [{ "type": "SCRATCH" }] })), None);
    }
}
