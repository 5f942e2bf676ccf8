//! Compute Engine, its price list and Google's token services.

use std::path::Path;

use nodetide_drivers::clouds::gce::GceSettings;
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{RefusalKind, Tags};
use serde_json::{Value, json};

use super::catalog;
use crate::rest::{Attachment, Dialect, Life, Machine, Reply, Request, World, numbered};

pub struct Google;

pub const WORKLOAD_TOKEN: &str = "proof-of-the-workload";
const ZONE: &str = "europe-west4-a";
const CREATED: &str = "2026-01-02T03:04:05.678-08:00";
const PAGE: usize = 500;

impl Dialect for Google {
    const NAME: &str = "gce";
    type Settings = GceSettings;

    fn keys(url: &str, folder: &Path) -> (Value, Value) {
        let user = json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "refresh",
            "token_uri": format!("{url}/token"),
        });
        std::fs::write(folder.join("user.json"), user.to_string()).unwrap();
        let common = json!({ "image": "family/node", "zones": [ZONE, "europe-west4-b"], "endpoint": format!("{url}/compute/v1/") });
        (common, json!({ "project": "science", "credentials_file": folder.join("user.json"), "billing_endpoint": url }))
    }

    fn size() -> Size {
        let capacity = Resources { scratch_mib: 5000, ..Resources::new(2, 7000, 0) };
        Size { name: "n2-standard-2".into(), capacity, price: "0.097".parse().unwrap(), spot: true, ..Size::default() }
    }

    fn zone() -> Name {
        ZONE.into()
    }

    fn answer_anyone(world: &mut World, request: &Request) -> Option<Reply> {
        let is_proven = match request.path()[..] {
            ["token"] => {
                request.json()["refresh_token"] == "refresh"
                    || request.parameter("subject_token").is_some_and(|token| token == WORKLOAD_TOKEN)
            }
            ["computeMetadata", .., "token"] => request.header("metadata-flavor") == Some("Google"),
            _ => return None,
        };
        let kind = "urn:ietf:params:oauth:token-type:access_token";
        Some(match is_proven {
            true => Reply::ok(json!({ "access_token": world.issue_token(), "expires_in": 3599, "token_type": "Bearer", "issued_token_type": kind })).with("metadata-flavor", "Google"),
            false => Reply::new(400, json!({ "error": "invalid_grant" })),
        })
    }

    fn is_create(request: &Request) -> bool {
        request.method == "POST" && request.path().contains(&"instances")
    }

    fn refuse(kind: Option<RefusalKind>) -> Reply {
        match kind {
            None => error(401, "authError", "Invalid Credentials"),
            Some(RefusalKind::Throttled) => {
                error(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries'")
            }
            Some(RefusalKind::Quota) => error(403, "quotaExceeded", "Quota 'N2_CPUS' exceeded. Limit: 8.0"),
            Some(RefusalKind::Capacity) => {
                error(400, "invalid", "Machine type with name 'x' does not exist in zone 'y'.")
            }
            Some(RefusalKind::Invalid) => error(400, "invalid", "Invalid value for field 'resource.disks[0]'"),
            Some(RefusalKind::Auth) => {
                error(403, "insufficientPermissions", "Request had insufficient authentication scopes.")
            }
        }
    }

    fn forbid() -> Reply {
        error(403, "forbidden", "Required 'compute.resourcePolicies.use' permission")
    }

    fn answer(world: &mut World, request: &Request) -> Reply {
        let path = request.path();
        let path = path.strip_prefix(&["compute", "v1", "projects", "science"]).unwrap_or(&path);
        match (request.method.as_str(), path) {
            ("GET", ["aggregated", kind]) => aggregate(world, request, kind),
            ("POST", ["zones", zone, "instances"]) => {
                insert(world, request, zone, &[request.json()["name"].as_str().unwrap()], &request.json())
            }
            ("POST", ["zones", zone, "instances", "bulkInsert"]) => {
                let body = request.json();
                let names: Vec<_> =
                    body["perInstanceProperties"].as_object().unwrap().keys().map(String::as_str).collect();
                insert(world, request, zone, &names, &body["instanceProperties"])
            }
            ("GET", ["zones", zone, "instances", name]) => {
                let id = format!("{zone}/{name}");
                world.machines.get(&id).map_or_else(not_found, |machine| Reply::ok(instance(&id, machine)))
            }
            ("DELETE", ["zones", zone, "instances", name]) if world.delete(&format!("{zone}/{name}")) => {
                deleting(world)
            }
            ("DELETE", ["zones", _, "disks", name]) => {
                world.attachments.retain(|disk| disk.name != *name);
                deleting(world)
            }
            ("GET", ["zones", _, "operations", name]) => operation(world, name),
            ("GET", ["zones", _, "instances", _, "serialPort"]) => {
                Reply::ok(json!({ "contents": "startup-script: no munge key" }))
            }
            ("GET", ["global", "images", "family", name @ ("node" | "imported")]) => {
                let features = (*name == "node").then(|| json!([{ "type": "GVNIC" }]));
                Reply::ok(
                    json!({ "name": "v7", "status": "READY", "architecture": "X86_64", "diskSizeGb": "20", "guestOsFeatures": features }),
                )
            }
            ("GET", ["regions", "europe-west4"]) => {
                let quota = |(metric, limit)| json!({ "metric": metric, "limit": limit, "usage": 0.0 });
                Reply::ok(
                    json!({ "quotas": ([("N2_CPUS", 24.0), ("PREEMPTIBLE_CPUS", 0.0), ("NVIDIA_T4_GPUS", 1.0)].map(quota)) }),
                )
            }
            ("GET", ["zones", zone, "acceleratorTypes"]) => {
                let t4 = (*zone == ZONE).then(|| json!({ "name": "nvidia-tesla-t4", "maximumCardsPerInstance": 4 }));
                listing(world, request, "items", Vec::from_iter(t4))
            }
            ("GET", ["regions", "europe-west4", "subnetworks", "default"]) => Reply::ok(json!({ "name": "default" })),
            ("GET", ["zones", _, "machineTypes"]) => listing(world, request, "items", catalog::machine_types()),
            ("GET", ["v1", "services", "6F81-5844-456A", "skus"]) => listing(world, request, "skus", catalog::skus()),
            _ => not_found(),
        }
    }

    fn stray(tags: &Tags) -> Attachment {
        let label = |value: &str| value.replace('_', "_5f").replace('.', "_2e").replace('B', "_42").replace('I', "_49");
        let tags = tags.iter().map(|(key, value)| (key.as_str(), label(value))).collect();
        Attachment { kind: "disk", name: "stray".to_owned(), tags, ..Attachment::default() }
    }
}

fn error(status: u16, reason: &str, message: &str) -> Reply {
    let cause = json!({ "message": message, "domain": "global", "reason": reason });
    Reply::new(status, json!({ "error": { "code": status, "message": message, "errors": [cause] } }))
}

fn not_found() -> Reply {
    error(404, "notFound", "The resource was not found")
}

fn link(path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/projects/science/{path}")
}

fn are_labels(labels: &Value) -> bool {
    let fits =
        |text: &str| text.len() <= 63 && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    labels.as_object().unwrap().iter().all(|(key, value)| fits(key) && fits(value.as_str().unwrap()))
}

/// Each series takes only some disk types, not all can join a placement policy, and a disk has at least 10 GB.
fn is_unfit(body: &Value) -> bool {
    let last_part = |link: &Value| link.as_str().unwrap_or_default().rsplit('/').next().unwrap().to_owned();
    let series = &last_part(&body["machineType"])[..2];
    let is_refused = |disk: &Value| {
        let (kind, size) = (last_part(&disk["initializeParams"]["diskType"]), &disk["initializeParams"]["diskSizeGb"]);
        (!kind.is_empty() && kind.starts_with("hyperdisk") != (series == "n4"))
            || size.as_str().is_some_and(|size| size.len() < 2)
    };
    body["disks"].as_array().unwrap().iter().any(is_refused)
        || (["e2", "n1"].contains(&series) && body["resourcePolicies"].is_array())
}

/// All of `names` or none. Those that find no host show for a moment.
fn insert(world: &mut World, request: &Request, zone: &str, names: &[&str], body: &Value) -> Reply {
    let operation_name = format!("operation-{}", request.parameter("requestId").unwrap());
    if world.operations.contains_key(&operation_name) {
        return operation(world, &operation_name);
    } else if names.iter().any(|name| world.machines.contains_key(&format!("{zone}/{name}"))) {
        return error(409, "alreadyExists", "The resource already exists");
    } else if let Some(kind) = body["guestAccelerators"][0]["acceleratorType"].as_str().filter(|_| zone != ZONE) {
        return error(404, "notFound", &format!("The resource 'projects/science/{kind}' was not found"));
    } else if !are_labels(&body["labels"])
        || is_unfit(body)
        || body["machineType"].as_str().unwrap().contains('/') == request.path().contains(&"bulkInsert")
    {
        return Google::refuse(Some(RefusalKind::Invalid));
    }
    let has_room = world.take_room(names.len());
    for name in names {
        let id = format!("{zone}/{name}");
        world.start(&id, name, body.clone(), if has_room { Life::Running } else { Life::Gone });
        for (place, disk) in body["disks"].as_array().unwrap().iter().enumerate() {
            world.attach(
                "disk",
                format!("{name}-{place}"),
                &disk["initializeParams"]["labels"],
                &id,
                disk["autoDelete"] == true,
            );
        }
    }
    world.begin_operation(&operation_name, !has_room);
    operation(world, &operation_name)
}

fn deleting(world: &mut World) -> Reply {
    let name = format!("operation-{}", world.serial());
    world.begin_operation(&name, false);
    operation(world, &name)
}

fn operation(world: &World, name: &str) -> Reply {
    let Some(operation) = world.operations.get(name) else { return not_found() };
    let has_failed = operation.is_done && operation.fails;
    let cause = json!({ "code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "The zone does not have enough resources" });
    Reply::ok(json!({
        "kind": "compute#operation", "name": name, "status": if operation.is_done { "DONE" } else { "RUNNING" },
        "error": has_failed.then(|| json!({ "errors": [cause] })), "httpErrorStatusCode": has_failed.then_some(503),
    }))
}

fn instance(id: &str, machine: &Machine) -> Value {
    let status = match machine.life {
        Life::Starting => "STAGING",
        Life::Running => "RUNNING",
        Life::Deleting => "STOPPING",
        _ => "TERMINATED",
    };
    let zone = link(&format!("zones/{}", id.split_once('/').unwrap().0));
    json!({ "name": machine.name, "zone": zone, "status": status, "creationTimestamp": CREATED, "labels": machine.body["labels"] })
}

fn disk(disk: &Attachment) -> Value {
    let (zone, users) = (link(&format!("zones/{ZONE}")), disk.holder.as_ref().map(|id| [link(id)]));
    json!({ "name": disk.name, "zone": zone, "creationTimestamp": CREATED, "labels": disk.tags, "users": users })
}

/// One zone of another region is always out of reach.
fn aggregate(world: &World, request: &Request, kind: &str) -> Reply {
    let all: Vec<_> = match kind {
        "disks" => world.attachments_of("disk").into_iter().map(|(name, found)| (name, disk(found))).collect(),
        _ => world.listed().map(|(id, machine)| (id.clone(), instance(id, machine))).collect(),
    };
    let filter = request.parameter("filter").unwrap();
    let (key, value) = filter.strip_prefix("labels.").unwrap().split_once(" = ").unwrap();
    let matching = all.into_iter().filter(|(_, item)| item["labels"][key] == value.trim_matches('"'));
    let (mut page, next) = world.page(matching, request.parameter("pageToken"), PAGE);
    let mut unreachables = vec!["zones/asia-east1-a".to_owned()];
    if world.breaks_listings() {
        page.clear();
        unreachables.push(format!("zones/{ZONE}"));
    }
    let mut items = json!({ "zones/europe-west4-c": { "warning": { "code": "NO_RESULTS_ON_PAGE" } } });
    for item in page {
        let scope = &mut items[item["zone"].as_str().unwrap().replace(&link(""), "")][kind];
        match scope.as_array_mut() {
            Some(others) => others.push(item),
            None => *scope = json!([item]),
        }
    }
    Reply::ok(
        json!({ "kind": "compute#aggregatedList", "items": items, "nextPageToken": next, "unreachables": unreachables }),
    )
}

fn listing(world: &World, request: &Request, key: &str, all: Vec<Value>) -> Reply {
    let (page, next) = world.page(numbered(all), request.parameter("pageToken"), PAGE);
    Reply::ok(json!({ key: page, "nextPageToken": next }))
}
