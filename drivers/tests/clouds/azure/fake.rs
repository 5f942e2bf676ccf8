//! Azure's Resource Manager, its price list and Entra.

use std::path::Path;

use nodetide_drivers::clouds::azure::AzureSettings;
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{RefusalKind, Tags};
use serde_json::{Value, json};

use super::catalog;
use crate::rest::{Attachment, Dialect, Life, Machine, Reply, Request, World, numbered};

pub struct Azure;

pub const GROUP: &str = "/subscriptions/sub/resourceGroups/Nodes/providers";
pub const SECRET: &str = "the~client&secret";
pub const WORKLOAD_TOKEN: &str = "proof.of.the.workload";
const NO_ROOM: (&str, &str) =
    ("ZonalAllocationFailed", "We do not have sufficient capacity for the requested VM size in this zone.");

impl Dialect for Azure {
    const NAME: &str = "azure";
    type Settings = AzureSettings;

    fn keys(url: &str, folder: &Path) -> (Value, Value) {
        std::fs::write(folder.join("secret"), format!("{SECRET}\n")).unwrap();
        let own = json!({
            "subscription": "sub", "resource_group": "Nodes", "location": "West Europe", "ssh_key": "ssh-ed25519 AAAA",
            "subnet": format!("{GROUP}/Microsoft.Network/virtualNetworks/net/subnets/nodes"),
            "credentials": "secret", "tenant": "tenant", "client_id": "daemon", "credentials_file": folder.join("secret"),
            "login_endpoint": url, "prices_endpoint": url,
        });
        let image = format!("{GROUP}/Microsoft.Compute/galleries/ours/images/node");
        (json!({ "image": image, "zones": ["2", "1"], "endpoint": url, "public_ip": true }), own)
    }

    fn size() -> Size {
        let capacity = Resources { scratch_mib: 10_000, ..Resources::new(2, 7000, 0) };
        Size {
            name: "Standard_D2s_v5".into(),
            capacity,
            price: "0.115559".parse().unwrap(),
            spot: true,
            ..Size::default()
        }
    }

    fn zone() -> Name {
        "2".into()
    }

    fn answer_anyone(world: &mut World, request: &Request) -> Option<Reply> {
        let is = |name, value: &str| request.parameter(name).is_some_and(|given| given == value);
        let (is_proven, life) = match request.path()[..] {
            ["api", "retail", "prices"] => {
                let (items, next) = page(world, request, numbered(catalog::meters()));
                return Some(Reply::ok(json!({ "Items": items, "NextPageLink": next })));
            }
            ["blobs", "serial.log"] => return Some(Reply::ok(json!("cloud-init: no munge key"))),
            ["tenant", "oauth2", "v2.0", "token"] => {
                let is_for_us = is("client_id", "daemon") && is("scope", &format!("{}/.default", request.origin()));
                (is_for_us && (is("client_secret", SECRET) || is("client_assertion", WORKLOAD_TOKEN)), json!(3599))
            }
            ["metadata", "identity", "oauth2", "token"] => {
                (request.header("metadata") == Some("true") && is("resource", &request.origin()), json!("86399"))
            }
            _ => return None,
        };
        Some(match is_proven {
            true => {
                Reply::ok(json!({ "access_token": world.issue_token(), "expires_in": life, "token_type": "Bearer" }))
            }
            false => Reply::new(
                401,
                json!({ "error": "invalid_client", "error_codes": [7_000_215], "error_description": request.body }),
            ),
        })
    }

    fn is_create(request: &Request) -> bool {
        request.method == "PUT"
    }

    fn refuse(kind: Option<RefusalKind>) -> Reply {
        match kind {
            None => error(401, "ExpiredAuthenticationToken", "The access token has expired."),
            Some(RefusalKind::Throttled) => {
                error(429, "OperationNotAllowed", "Too many requests: the quota of calls is spent.")
                    .with("retry-after", 1)
            }
            Some(RefusalKind::Quota) => {
                error(409, "OperationNotAllowed", "It results in exceeding approved LowPriorityCores quota.")
            }
            Some(RefusalKind::Capacity) => {
                error(409, "SkuNotAvailable", "The requested VM size is not available in this location.")
            }
            Some(RefusalKind::Invalid) => {
                error(400, "InvalidParameter", "The value of parameter imageReference is invalid.")
            }
            Some(RefusalKind::Auth) => {
                error(401, "InvalidAuthenticationTokenTenant", "The token is from the wrong issuer.")
            }
        }
    }

    fn forbid() -> Reply {
        error(403, "LinkedAuthorizationFailed", "It does not have permission on the linked scope.")
    }

    fn answer(world: &mut World, request: &Request) -> Reply {
        let path = request.path();
        let path = match &path[..] {
            ["subscriptions", "sub", "resourceGroups", "Nodes", "providers", _, rest @ ..] => rest,
            ["subscriptions", "sub", "providers", "Microsoft.Compute", rest @ ..] => rest,
            _ => return error(404, "SubscriptionNotFound", "The subscription could not be found."),
        };
        match (request.method.as_str(), path) {
            ("PUT", ["virtualMachines", name]) => put(world, request, name),
            ("GET", ["virtualMachines"]) => {
                let is_status = request.parameter("statusOnly").is_some();
                let machines = world.listed().map(|(id, machine)| (id.clone(), machine));
                listing(world, request, machines, |found| if is_status { status(found) } else { machine(found, false) })
            }
            ("GET", ["virtualMachines", name]) if world.machines.contains_key(*name) => {
                Reply::ok(machine(&world.machines[*name], request.parameter("$expand").is_some()))
            }
            ("DELETE", ["virtualMachines", name]) => {
                Reply::new(if world.delete(name) { 202 } else { 204 }, Value::Null)
            }
            ("GET", ["locations", _, "operations", name]) => operation(world, name),
            ("POST", ["virtualMachines", name, "retrieveBootDiagnosticsData"]) => {
                let is_on = world.machines[*name].body["properties"]["diagnosticsProfile"]["bootDiagnostics"]["enabled"]
                    == true;
                Reply::ok(
                    json!({ "serialConsoleLogBlobUri": is_on.then(|| format!("{}/blobs/serial.log", request.origin())) }),
                )
            }
            ("GET", ["locations", _, "usages"]) => listing(world, request, numbered(catalog::usages()), |usage| usage),
            ("GET", ["skus"]) => listing(world, request, numbered(catalog::skus()), |sku| sku),
            ("GET", [kind]) => listing(world, request, world.attachments_of(kind), attachment),
            ("DELETE", [kind, name]) => {
                world.attachments.retain(|found| (found.kind, &*found.name) != (kind, name));
                Reply::new(202, Value::Null)
            }
            ("GET", [.., "offers", "node", "skus", _, "versions"]) => {
                Reply::ok(json!([{ "name": "1.0.0", "location": "westeurope" }]))
            }
            ("GET", [.., "offers", "node", "skus", _, "versions", "1.0.0"]) => {
                let plan = json!({ "publisher": "maker", "product": "node", "name": "base" });
                Reply::ok(json!({ "name": "1.0.0", "location": "westeurope", "properties": { "plan": plan } }))
            }
            ("GET", [.., "images", name @ ("captured" | "specialized")]) => {
                let state = if *name == "captured" { "Generalized" } else { "Specialized" };
                let features = json!([{ "name": "SecurityType", "value": "TrustedLaunch" }]);
                Reply::ok(
                    json!({ "name": name, "properties": { "hyperVGeneration": "V2", "osState": state, "features": features } }),
                )
            }
            (
                "GET",
                [.., "images" | "Images", "node"]
                | [.., "versions", "1.0.7"]
                | [.., "nodes" | "near"]
                | ["userAssignedIdentities", _],
            ) => Reply::ok(json!({ "name": path.last() })),
            _ => error(404, "ResourceNotFound", "The resource was not found."),
        }
    }

    fn stray(tags: &Tags) -> Attachment {
        Attachment { kind: "disks", name: "lab-b0-0-os".to_owned(), tags: json!(tags), ..Attachment::default() }
    }
}

fn error(status: u16, code: &str, message: &str) -> Reply {
    Reply::new(status, json!({ "error": { "code": code, "message": message } }))
}

fn put(world: &mut World, request: &Request, name: &str) -> Reply {
    if world.machines.contains_key(name) && request.header("if-none-match") == Some("*") {
        return error(412, "PreconditionFailed", "The resource exists.");
    }
    let body = request.json();
    let is_captured = body["properties"]["storageProfile"]["imageReference"].to_string().contains("/captured");
    if is_captured && body["properties"]["securityProfile"]["securityType"] != "TrustedLaunch" {
        return error(
            400,
            "BadRequest",
            "The provided gallery image only supports creation of VMs with 'TrustedLaunch' security type.",
        );
    }
    let has_room = world.take_room(1);
    let storage = &body["properties"]["storageProfile"];
    let interface = &body["properties"]["networkProfile"]["networkInterfaceConfigurations"][0];
    let address = &interface["properties"]["ipConfigurations"][0]["properties"]["publicIPAddressConfiguration"];
    let disks = [&storage["osDisk"], &storage["dataDisks"][0]].map(|disk| ("disks", disk, &body["tags"], disk));
    let others = [("networkInterfaces", interface), ("publicIPAddresses", address)];
    for (kind, part, tags, options) in
        others.map(|(kind, part)| (kind, part, &part["tags"], &part["properties"])).into_iter().chain(disks)
    {
        if let Some(part_name) = part["name"].as_str() {
            world.attach(kind, part_name.to_owned(), tags, name, options["deleteOption"] == "Delete");
        }
    }
    world.start(name, name, body, if has_room { Life::Running } else { Life::Failed });
    world.begin_operation(name, !has_room);
    let link = format!(
        "{}/subscriptions/sub/providers/Microsoft.Compute/locations/westeurope/operations/{name}",
        request.origin()
    );
    Reply::new(201, machine(&world.machines[name], false)).with("azure-asyncoperation", link)
}

fn operation(world: &World, name: &str) -> Reply {
    Reply::ok(match &world.operations[name] {
        operation if !operation.is_done => json!({ "status": "InProgress" }),
        operation if operation.fails => {
            json!({ "status": "Failed", "error": { "code": NO_ROOM.0, "message": NO_ROOM.1 } })
        }
        _ => json!({ "status": "Succeeded" }),
    })
}

fn id(name: &str) -> String {
    format!("{GROUP}/Microsoft.Compute/virtualMachines/{name}")
}

fn view(machine: &Machine) -> Value {
    let status = match machine.life {
        Life::Failed => json!({ "code": format!("ProvisioningState/failed/{}", NO_ROOM.0), "message": NO_ROOM.1 }),
        Life::Stopped => json!({ "code": "PowerState/stopped" }),
        _ => json!({ "code": "PowerState/running" }),
    };
    json!({ "statuses": [status] })
}

/// Ids come back in any case.
fn status(machine: &Machine) -> Value {
    json!({ "id": id(&machine.name).to_uppercase(), "properties": { "instanceView": view(machine) } })
}

fn machine(machine: &Machine, with_view: bool) -> Value {
    let state = match machine.life {
        Life::Starting => "Creating",
        Life::Failed => "Failed",
        Life::Deleting => "Deleting",
        _ => machine.body["provisioningState"].as_str().unwrap_or("Succeeded"),
    };
    json!({
        "id": id(&machine.name), "name": machine.name, "location": machine.body["location"], "tags": machine.body["tags"],
        "properties": {
            "provisioningState": state, "timeCreated": "2026-01-02T03:04:05.1234567+00:00",
            "instanceView": with_view.then(|| view(machine)),
        },
    })
}

fn attachment(found: &Attachment) -> Value {
    let holder = |kind| found.holder.as_deref().filter(|_| found.kind == kind).map(id);
    let reference = |kind| holder(kind).map(|id| json!({ "id": id }));
    let properties =
        json!({ "virtualMachine": reference("networkInterfaces"), "ipConfiguration": reference("publicIPAddresses") });
    json!({ "name": found.name, "tags": found.tags, "managedBy": holder("disks"), "properties": properties })
}

fn page<T>(world: &World, request: &Request, all: impl IntoIterator<Item = (String, T)>) -> (Vec<T>, Option<String>) {
    let (items, last) = world.page(all, request.parameter("$skiptoken"), 1000);
    (items, last.map(|last| format!("{}&$skiptoken={last}", request.url.as_str().split("&$skiptoken").next().unwrap())))
}

fn listing<T>(
    world: &World,
    request: &Request,
    all: impl IntoIterator<Item = (String, T)>,
    show: impl Fn(T) -> Value,
) -> Reply {
    if world.breaks_listings() && request.parameter("$skiptoken").is_some() {
        return error(500, "InternalServerError", "Something went wrong.");
    }
    let (items, next) = page(world, request, all);
    Reply::ok(json!({ "value": items.into_iter().map(show).collect::<Value>(), "nextLink": next }))
}
