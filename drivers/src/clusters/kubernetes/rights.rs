//! The rights to change things, whose lack would otherwise show only after money was spent.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Failure};

/// Verb, API group, resource and subresource.
const CLUSTER_WIDE: [[&str; 4]; 5] = [
    ["get", "", "nodes", ""],
    ["patch", "", "nodes", ""],
    ["delete", "", "nodes", ""],
    ["create", "", "pods", "eviction"],
    ["create", "", "events", ""],
];

/// A sentence for each one that is missing.
pub async fn missing(api: &Api, lease: &str) -> Result<Vec<String>, Failure> {
    let namespace = api.lease_namespace().await?;
    let cluster_wide = CLUSTER_WIDE.map(|right| (right, "", ""));
    let on_lease = [("create", ""), ("get", lease), ("update", lease)]
        .map(|(verb, name)| ([verb, "coordination.k8s.io", "leases", ""], name, namespace));
    let mut missing = Vec::new();
    for ([verb, group, resource, subresource], name, namespace) in cluster_wide.into_iter().chain(on_lease) {
        let right = json!({
            "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            "name": name, "namespace": namespace,
        });
        let review = json!({ "spec": { "resourceAttributes": right } });
        let verdict: Value =
            api.call(Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Some(review)).await?;
        if verdict["status"]["allowed"] != true {
            let place = if namespace.is_empty() { "the cluster" } else { namespace };
            let words = ["this account may not", verb, resource, subresource, name, "in", place];
            missing.push(words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "));
        }
    }
    Ok(missing)
}
