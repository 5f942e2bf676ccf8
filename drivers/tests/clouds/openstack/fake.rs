//! Keystone, Nova and Cinder, with one image and one network. Like Nova, it makes a second server of the same name.

use std::path::Path;

use nodetide_drivers::clouds::openstack::OpenStackSettings;
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{RefusalKind, Tags};
use serde_json::{Value, json};

use crate::rest::{Attachment, Dialect, Life, Machine, Reply, Request, World};

pub struct Nova;

pub const HIDDEN_IMAGE: &str = "99999999-2222-4333-8444-555555555555";
pub const PASSWORD: &str = "0012345678";

impl Dialect for Nova {
    const NAME: &str = "openstack";
    type Settings = OpenStackSettings;

    fn keys(url: &str, folder: &Path) -> (Value, Value) {
        let file = folder.join("clouds.yaml");
        let auth = format!("auth_url: {url}/identity\n      username: daemon\n      password: {PASSWORD}");
        if !file.exists() {
            std::fs::write(&file, format!("clouds:\n  site:\n    identity_api_version: 3\n    auth:\n      {auth}\n"))
                .unwrap();
        }
        let own = json!({ "project": "science", "region": "North", "cloud": "site", "clouds_file": file, "network": "inner" });
        (json!({ "image": "node", "zones": ["hall-1"], "disk": "20GiB" }), own)
    }

    fn size() -> Size {
        let capacity = Resources { scratch_mib: 10_000, ..Resources::new(2, 3000, 0) };
        Size { name: "m1.medium".into(), capacity, price: "0.05".parse().unwrap(), ..Size::default() }
    }

    fn zone() -> Name {
        "hall-1".into()
    }

    fn answer_anyone(world: &mut World, request: &Request) -> Option<Reply> {
        (request.path() == ["identity", "v3", "auth", "tokens"]).then(|| log_in(world, request))
    }

    fn is_create(request: &Request) -> bool {
        request.method == "POST" && request.url.path().ends_with("/servers")
    }

    fn refuse(kind: Option<RefusalKind>) -> Reply {
        match kind {
            None => error(401, "error", "The request you have made requires authentication."),
            Some(RefusalKind::Throttled) => Reply::new(429, Value::Null),
            Some(RefusalKind::Quota) => {
                error(403, "forbidden", "Quota exceeded for instances: Requested 1, but already used 10 of 10")
            }
            Some(RefusalKind::Capacity) => error(400, "badRequest", "The requested availability zone is not available"),
            Some(RefusalKind::Invalid) => error(400, "badRequest", "Invalid key_name provided."),
            Some(RefusalKind::Auth) => Self::refuse(None),
        }
    }

    fn forbid() -> Reply {
        error(403, "forbidden", "Only volume-backed servers are allowed for flavors with zero disk.")
    }

    fn answer(world: &mut World, request: &Request) -> Reply {
        let path = request.path();
        match (request.method.as_str(), path.strip_prefix(&["compute", "v2.1"]).unwrap_or(&path)) {
            ("POST", ["servers"]) => boot(world, request.json()["server"].take()),
            ("GET", ["servers", "detail"]) if world.breaks_listings() && request.parameter("marker").is_some() => {
                error(500, "computeFault", "Unexpected API Error.")
            }
            ("GET", ["servers", "detail"]) => {
                let has = |machine: &Machine, tag| machine.body["tags"].as_array().unwrap().contains(&json!(tag));
                let tag = request.parameter("tags");
                let tagged = world.listed().filter(|(_, machine)| tag.clone().is_none_or(|tag| has(machine, tag)));
                listing(world, request, "servers", tagged.map(|(id, machine)| server(world, id, machine)))
            }
            ("GET", ["servers", id]) if world.machines.contains_key(*id) => {
                Reply::ok(json!({ "server": server(world, id, &world.machines[*id]) }))
            }
            ("DELETE", ["servers", id]) if world.delete(id) => Reply::new(204, Value::Null),
            ("GET", ["flavors", "detail"]) => listing(world, request, "flavors", flavors()),
            ("POST", ["servers", _, "action"]) => Reply::ok(json!({ "output": "cloud-init: no munge key" })),
            ("GET", ["limits"]) => {
                let limits = json!({ "maxTotalCores": 4, "totalCoresUsed": 0, "maxTotalInstances": -1, "maxServerGroupMembers": 10 });
                Reply::ok(json!({ "limits": { "absolute": limits } }))
            }
            ("GET", ["image", "v2", "images", HIDDEN_IMAGE]) => {
                Reply::ok(json!({ "id": HIDDEN_IMAGE, "status": "active", "min_disk": 30 }))
            }
            ("GET", ["image", "v2", "images"]) => {
                match (request.parameter("visibility"), request.parameter("os_hidden")) {
                    (None, _) => named(request, "images", &["node", "twice", "twice"]),
                    (Some(_), None) => named(request, "images", &["node", "twice", "twice", "community"]),
                    (Some(_), Some(_)) => named(request, "images", &["hidden"]),
                }
            }
            ("GET", ["network", "v2.0", "networks"]) => named(request, "networks", &["inner", "storage"]),
            (method, ["volume", "v3", "7", "volumes", path @ ..]) => cinder(world, request, method, path),
            _ => not_found(),
        }
    }

    fn stray(tags: &Tags) -> Attachment {
        Attachment { kind: "volume", name: "stray-".into(), tags: json!(tags), ..Attachment::default() }
    }
}

/// As at a site that has switched the filter by metadata off.
fn cinder(world: &mut World, request: &Request, method: &str, path: &[&str]) -> Reply {
    let place = world.attachments.iter().position(|it| it.kind == "volume" && it.name == path[0]);
    match (method, path, place) {
        ("GET", ["detail"], _) => {
            let volume = |(id, it): (String, &Attachment)| {
                let status = if it.holder.is_some() { "in-use" } else { "available" };
                let attachments = Vec::from_iter(it.holder.iter().map(|id| json!({ "server_id": id })));
                json!({ "id": id, "status": status, "attachments": attachments, "metadata": it.tags })
            };
            listing(world, request, "volumes", world.attachments_of("volume").into_iter().map(volume))
        }
        ("POST", [_, "metadata"], Some(place)) => {
            world.attachments[place].tags = request.json()["metadata"].take();
            Reply::ok(request.json())
        }
        ("DELETE", [_], Some(place)) if world.attachments[place].holder.is_none() => {
            world.attachments.remove(place);
            Reply::new(202, Value::Null)
        }
        ("DELETE", [_], Some(_)) => {
            error(400, "badRequest", "Invalid volume: Volume status must be available or error")
        }
        _ => not_found(),
    }
}

fn not_found() -> Reply {
    error(404, "itemNotFound", "It could not be found.")
}

fn error(status: u16, name: &str, message: &str) -> Reply {
    Reply::new(status, json!({ name: { "code": status, "message": message } }))
}

/// The catalog also has endpoints that must not be chosen. They lead nowhere on the fake. Its compute
/// endpoint names an old version, as at many sites.
fn log_in(world: &mut World, request: &Request) -> Reply {
    let auth = &request.json()["auth"];
    let identity = &auth["identity"];
    let is_application = identity["application_credential"]["secret"] == PASSWORD && auth["scope"].is_null();
    if !is_application && identity["password"]["user"]["password"] != PASSWORD {
        return error(401, "error", &request.body);
    }
    let service = |(kind, path): (&str, &str)| {
        let places = [("internal", "North", "wrong"), ("public", "South", "wrong"), ("public", "North", path)];
        let endpoint = |(interface, region, path)| json!({ "interface": interface, "region_id": region, "url": format!("{}/{path}", request.origin()) });
        json!({ "type": kind, "endpoints": places.map(endpoint) })
    };
    let token = json!({
        "issued_at": "2026-01-02T03:00:00.000000Z", "expires_at": "2026-01-02T04:00:00.000000Z",
        "project": { "id": "7", "name": "science" },
        "catalog": ([("compute", "compute/v2"), ("image", "image"), ("network", "network/"), ("volumev3", "volume/v3/7")].map(service)),
    });
    Reply::new(201, json!({ "token": token })).with("x-subject-token", world.issue_token())
}

fn boot(world: &mut World, body: Value) -> Reply {
    let devices = body["block_device_mapping_v2"].as_array();
    if devices.is_some_and(|devices| devices.iter().all(|device| device["boot_index"] != 0)) {
        return error(
            400,
            "badRequest",
            "Block Device Mapping is Invalid: Boot sequence for the instance is not valid.",
        );
    }
    let id = format!("00000000-0000-4000-8000-{:012}", world.serial());
    let becomes = if world.take_room(1) { Life::Running } else { Life::Failed };
    world.attach("port", String::new(), &Value::Null, &id, true);
    for volume in body["block_device_mapping_v2"].as_array().into_iter().flatten() {
        let name = format!("volume-{}", world.serial());
        world.attach("volume", name, &json!({}), &id, volume["delete_on_termination"] == true);
    }
    world.start(&id, body["name"].as_str().unwrap(), body.clone(), becomes);
    Reply::new(202, json!({ "server": { "id": id } }))
}

fn server(world: &World, id: &str, machine: &Machine) -> Value {
    let volumes = world.attachments.iter().filter(|it| it.kind == "volume" && it.holder.as_deref() == Some(id));
    let volumes = volumes.map(|it| json!({ "id": it.name, "delete_on_termination": it.goes_with_holder }));
    let (status, power) = match machine.life {
        Life::Starting => ("BUILD", 0),
        Life::Stopped => ("SHUTOFF", 4),
        Life::Failed => ("ERROR", 0),
        _ => (machine.body["status"].as_str().unwrap_or("ACTIVE"), 1),
    };
    json!({
        "id": id, "name": machine.name, "status": status, "created": "2026-01-02T03:04:05Z", "metadata": machine.body["metadata"],
        "os-extended-volumes:volumes_attached": volumes.collect::<Value>(),
        "OS-EXT-STS:power_state": power, "OS-EXT-STS:task_state": (machine.life == Life::Deleting).then_some("deleting"),
        "fault": (machine.life == Life::Failed).then(|| json!({ "code": 500, "message": machine.body["fault"].as_str().unwrap_or("No valid host was found. ") })),
    })
}

fn flavors() -> [Value; 2] {
    let specs = json!({ "pci_passthrough:alias": "A100:2" });
    [
        json!({ "id": "3", "name": "m1.medium", "vcpus": 2, "ram": 4096, "disk": 20 }),
        json!({ "id": "9", "name": "g1.large", "vcpus": 8, "ram": 65_536, "disk": 0, "OS-FLV-EXT-DATA:ephemeral": 100, "extra_specs": specs }),
    ]
}

/// Its link is the wrong one, as behind many a proxy.
fn listing(world: &World, request: &Request, kind: &str, all: impl IntoIterator<Item = Value>) -> Reply {
    let keyed = all.into_iter().map(|item| (item["id"].as_str().unwrap().to_owned(), item));
    let (page, last) = world.page(keyed, request.parameter("marker"), 1000);
    let links = last.map(|_| json!([{ "rel": "next", "href": format!("{}/wrong", request.origin()) }]));
    Reply::ok(json!({ kind: page, format!("{kind}_links"): links }))
}

fn named(request: &Request, kind: &str, names: &[&str]) -> Reply {
    let found = names.iter().filter(|name| request.parameter("name").as_deref() == Some(name));
    Reply::ok(
        json!({ kind: found.map(|name| json!({ "id": format!("id-of-{name}"), "status": "active" })).collect::<Value>() }),
    )
}
