//! Every right that the driver uses, so that a missing one shows before money is spent.

use futures_util::future::try_join_all;
use http::Method;
use serde_json::{Value, json};

use super::failure::Failure;
use super::requests::Api;
use crate::clusters::kubernetes::sources::{self, REQUESTS};

#[derive(Clone, Copy, Default, PartialEq)]
struct Right<'a> {
    verb: &'a str,
    group: &'a str,
    /// With any subresource after a slash.
    resource: &'a str,
    name: &'a str,
    namespace: &'a str,
}

fn needed<'a>(lease: &'a str, namespace: &'a str, lifts_gates: bool) -> Vec<Right<'a>> {
    let right = |verb, group, resource| Right { verb, group, resource, ..Right::default() };
    let mut rights = vec![Right { name: "kube-system", ..right("get", "", "namespaces") }];
    for source in sources::all() {
        let reading = ["list", "watch"].map(|verb| right(verb, source.group(), source.resource));
        // Rights are the same for all versions of a resource.
        if !rights.contains(&reading[0]) {
            rights.extend(reading);
        }
    }
    rights.extend(["get", "patch", "delete"].map(|verb| right(verb, "", "nodes")));
    rights.extend(["pods/eviction", "events"].map(|resource| right("create", "", resource)));
    rights.push(right("patch", REQUESTS.group(), "provisioningrequests/status"));
    rights.extend(lifts_gates.then(|| right("patch", "", "pods")));
    let on_lease = |(verb, name)| Right { name, namespace, ..right(verb, "coordination.k8s.io", "leases") };
    rights.extend([("create", ""), ("get", lease), ("update", lease)].map(on_lease));
    rights
}

/// A sentence for each one that is missing.
pub async fn missing(api: &Api, lease: &str, lifts_gates: bool) -> Result<Vec<String>, Failure> {
    let namespace = api.lease_namespace().await?;
    let rights = needed(lease, &namespace, lifts_gates);
    let granted = try_join_all(rights.iter().map(|right| right.is_granted(api))).await?;
    Ok(rights.iter().zip(granted).filter(|(_, is_granted)| !is_granted).map(|(right, _)| right.denial()).collect())
}

impl Right<'_> {
    async fn is_granted(&self, api: &Api) -> Result<bool, Failure> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let review = json!({ "spec": { "resourceAttributes": {
            "verb": self.verb, "group": self.group, "resource": resource, "subresource": subresource,
            "name": self.name, "namespace": self.namespace,
        } } });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        Ok(api.call::<Value>(Method::POST, path, Some(review)).await?["status"]["allowed"] == true)
    }

    fn denial(&self) -> String {
        let place = if self.namespace.is_empty() { "the cluster" } else { self.namespace };
        let group = if self.group.is_empty() { String::new() } else { format!("(API group {})", self.group) };
        let words = ["this account may not", self.verb, self.resource, self.name, "in", place, &group];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}
