//! Lets work go to the scheduler once all of its nodes are ready: by answering its ProvisioningRequest, or by lifting
//! its scheduling gate.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use nodetide_planner::{JobReason, Name, Quote};
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::Failure;
use super::api::failure::{CONFLICT, NOT_FOUND, unless};
use super::objects::request::Request;
use super::sources::{PODS, REQUESTS};
use super::steering::each;
use super::store::Store;
use super::view::Admitted;

/// How long a provisioned request keeps its nodes for pods that have yet to come.
const BOOKING: Duration = Duration::from_mins(10);

/// A path and a merge patch.
type Patch = (String, Value);

pub async fn admit(store: &Store, quote: &Quote) -> Result<(), Failure> {
    let patches = [answers(store, quote), ended_bookings(store)].concat();
    let send = async |(path, patch): Patch| {
        unless(&[NOT_FOUND, CONFLICT], store.link.api.call::<IgnoredAny>(Method::PATCH, &path, Some(patch)).await)
    };
    each(patches, send).await.map(drop)
}

fn answers(store: &Store, quote: &Quote) -> Vec<Patch> {
    let (view, pods, requests) = (store.view.borrow(), store.pods.items(), store.requests.items());
    if view.admissions.is_empty() {
        return Vec::new();
    }
    let reasons: FxHashMap<&Name, &JobReason> =
        quote.queue.waiting.iter().map(|job| &job.id).zip(quote.reasons.iter()).collect();
    let mut patches = Vec::new();
    for admission in &view.admissions {
        let Some(reasons) = admission.rows.iter().map(|row| reasons.get(row).copied()).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        match (&admission.of, reasons.into_iter().find(|reason| **reason != JobReason::HasRoom)) {
            (Admitted::Request(id), obstacle) => {
                patches.extend(requests.get(id).and_then(|request| answer(id, request, obstacle)));
            }
            (Admitted::GatedPods(ids), obstacle) if obstacle.is_none_or(suits_no_size) => {
                patches.extend(ids.iter().filter_map(|id| {
                    let patch =
                        json!({ "metadata": { "uid": pods.get(id)?.uid }, "spec": { "schedulingGates": null } });
                    Some((PODS.path_of(id), patch))
                }))
            }
            (Admitted::GatedPods(_), _) => {}
        }
    }
    patches
}

/// Behind our gate, such a pod would be hidden from the scheduler and from other autoscalers for nothing.
fn suits_no_size(reason: &JobReason) -> bool {
    reason.is_hopeless() && !matches!(reason, JobReason::BeyondCap { .. })
}

fn answer(id: &Name, request: &Request, obstacle: Option<&JobReason>) -> Option<Patch> {
    let (now, message) = (Timestamp::now(), obstacle.map_or("all of its nodes are ready".into(), JobReason::to_string));
    let conditions = match obstacle {
        _ if request.provisioned.is_some() => return None,
        None => vec![condition("Provisioned", true, "CapacityIsProvisioned", &message, now)],
        Some(reason) if reason.is_hopeless() => vec![condition("Failed", true, "CapacityIsNotFound", &message, now)],
        Some(_) if request.message == message => return None,
        Some(_) => vec![condition("Provisioned", false, "WaitingForNodes", &message, request.created)],
    };
    Some(status(id, request, conditions))
}

fn ended_bookings(store: &Store) -> Vec<Patch> {
    let (view, requests, now) = (store.view.borrow(), store.requests.items(), Timestamp::now());
    let patches = requests.iter().filter_map(|(id, request)| {
        let provisioned = request.provisioned?;
        let message = if view.gang_history.fulfilled.contains(&request.uid) {
            "its pods have their nodes"
        } else {
            (now.duration_since(provisioned).unsigned_abs() >= BOOKING).then_some("its pods did not come in time")?
        };
        let kept = condition("Provisioned", true, "CapacityIsProvisioned", &request.message, provisioned);
        Some(status(id, request, vec![kept, condition("BookingExpired", true, "BookingEnded", message, now)]))
    });
    patches.collect()
}

fn status(id: &Name, request: &Request, mut conditions: Vec<Value>) -> Patch {
    conditions.insert(0, condition("Accepted", true, "Accepted", "nodetide has seen it", request.created));
    let patch = json!({ "metadata": { "uid": request.uid }, "status": { "conditions": conditions } });
    (format!("{}/status", REQUESTS.path_of(id)), patch)
}

fn condition(kind: &str, holds: bool, reason: &str, message: &str, since: Timestamp) -> Value {
    let (status, since) = (if holds { "True" } else { "False" }, format!("{since:.0}"));
    json!({ "type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since })
}
