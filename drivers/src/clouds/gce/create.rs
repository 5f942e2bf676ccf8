//! Inserts a batch: in bulk if its nodes have the same user data, and else one by one.

use nodetide_planner::{Name, Size};
use nodetide_pool::{BATCH_TAG, Batch, Created, DriverResult, Instance, RefusalKind};
use reqwest::{Method, Url};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::compute::{Machine, Operation, WRITE};
use super::{Gce, labels};
use crate::clouds::api::{
    Deadlines, Fault, Gibibytes, Launch, Progress, Singly, Step, Ticket, create_singly, follow, instance_type, late,
    outcomes, without_nulls,
};

const CONFLICT: u16 = 409;

impl Singly for Gce {
    const EXISTS_AT_ONCE: bool = false;

    async fn survey(&self, batch: &Batch) -> Result<Vec<Instance>, Fault> {
        let machines = self.compute.in_region::<Machine>(&labels::filter(BATCH_TAG, &batch.id)).await?;
        Ok(machines.into_iter().map(Instance::from).collect())
    }

    async fn progress(&self, ticket: &Ticket) -> Result<Progress, Fault> {
        match &ticket.operation {
            Some(operation) => self.compute.progress(operation).await,
            None => Ok(Progress::Ready),
        }
    }
}

impl Gce {
    pub(super) async fn insert(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let deadlines = Deadlines::from_now(self);
        let user_data = |name: &Name| self.launch.user_data(name, &batch.size, batch.zone.as_deref());
        if let [first, second, ..] = &batch.names[..]
            && user_data(first) == user_data(second)
            && let Some(outcome) = self.insert_in_bulk(batch, deadlines).await
        {
            return outcomes(
                batch.names.iter().map(|name| (name.clone(), outcome.clone().map(|()| self.id(batch, name)))),
            );
        }
        create_singly(self, batch, deadlines, async |name| self.insert_one(batch, name).await).await
    }

    async fn insert_one(&self, batch: &Batch, name: &Name) -> Result<Ticket, Fault> {
        let mut body = self.properties(batch, name, true)?;
        body["name"] = json!(name);
        let operation = match self.start(batch, "instances", name, &body).await {
            Err(fault) if fault.status == CONFLICT && fault.code == "alreadyExists" => None,
            started => Some(started?),
        };
        Ok(Ticket { id: self.id(batch, name), operation })
    }

    /// All or none. `None` if single inserts can do better: get what room there is, or find what exists already.
    async fn insert_in_bulk(&self, batch: &Batch, deadlines: Deadlines) -> Option<Result<(), Fault>> {
        let names: Map<_, _> = batch.names.iter().map(|name| (name.to_string(), json!({}))).collect();
        let properties = self.properties(batch, &batch.names[0], false).ok()?;
        let body = json!({ "count": names.len().to_string(), "perInstanceProperties": names, "instanceProperties": properties });
        let fault = match self.start(batch, "instances/bulkInsert", &batch.names.join(" "), &body).await {
            Ok(operation) => match self.await_bulk(&operation, deadlines).await {
                Ok(Some(Ok(()))) => return Some(Ok(())),
                Ok(Some(Err(fault))) => fault,
                Ok(None) => return Some(Err(Fault::unknown("the bulk insert is still going"))),
                Err(unknown) => return Some(Err(unknown)),
            },
            Err(fault) if fault.status == CONFLICT => return None,
            Err(fault) if matches!(fault.refusal, Some(RefusalKind::Quota | RefusalKind::Capacity)) => fault,
            Err(fault) => return Some(Err(fault)),
        };
        let is_clean_refusal = batch.together
            && !fault.code.contains("ALREADY_EXISTS")
            && self.survey(batch).await.is_ok_and(|left| left.is_empty());
        is_clean_refusal.then(|| Err(late(fault)))
    }

    async fn await_bulk(&self, operation: &Url, deadlines: Deadlines) -> Result<Option<Result<(), Fault>>, Fault> {
        follow(deadlines.waiting, async || {
            Ok(match self.compute.progress(operation).await? {
                Progress::Going => Step::Going(None),
                Progress::Ready => Step::Done(Ok(())),
                Progress::Failed(fault) => Step::Done(Err(fault)),
            })
        })
        .await
    }

    /// The same `names` again give the same operation.
    async fn start(&self, batch: &Batch, method: &str, names: &str, body: &Value) -> Result<Url, Fault> {
        let zone = self.zone(batch);
        let hash = Sha256::digest(names);
        let request_id = uuid::Builder::from_random_bytes(std::array::from_fn(|place| hash[place]));
        let request = self.compute.request(Method::POST, &format!("zones/{zone}/{method}"));
        let request = request.query(&[("requestId", request_id.into_uuid().to_string())]).json(body);
        let operation: Operation = self.compute.api.json(WRITE, request).await?;
        Ok(self.compute.url(&format!("zones/{zone}/operations/{}", operation.name)))
    }

    fn zone<'a>(&'a self, batch: &'a Batch) -> &'a str {
        batch.zone.as_ref().or(self.launch.common.zones.first()).map_or("", Name::as_str)
    }

    fn id(&self, batch: &Batch, name: &str) -> Name {
        format!("{}/{name}", self.zone(batch)).into()
    }

    pub(super) fn image(&self) -> String {
        linked("global/images", &self.launch.common.image)
    }

    pub(super) fn subnet(&self) -> String {
        linked(&format!("regions/{}/subnetworks", self.compute.region), &self.settings.subnet)
    }

    /// A single insert takes links where a bulk insert takes bare names.
    fn properties(&self, batch: &Batch, name: &str, takes_links: bool) -> Result<Value, Fault> {
        let (common, size) = (&self.launch.common, &batch.size);
        let link = |parent: &str, name: &str| if takes_links { format!("{parent}/{name}") } else { name.to_owned() };
        let zonal = |kind: &str, name: &str| link(&format!("zones/{}/{kind}", self.zone(batch)), name);
        let mut labels = labels::encode(&batch.tags);
        labels.extend(common.tags.clone());
        let disk = |device: &str, image: Option<String>, gib: Option<Gibibytes>| {
            json!({
                "boot": image.is_some(), "deviceName": device, "autoDelete": true,
                "initializeParams": {
                    "sourceImage": image, "labels": labels, "diskSizeGb": gib.map(|gib| gib.0.to_string()),
                    "diskType": common.disk_type.as_ref().map(|kind| zonal("diskTypes", kind)),
                },
            })
        };
        let policies = format!("regions/{}/resourcePolicies", self.compute.region);
        let placement = self.launch.placement_group(batch).map(|policy| [link(&policies, policy)]);
        let cannot_migrate = placement.is_some() || !can_migrate(size);
        Ok(without_nulls(json!({
            "machineType": zonal("machineTypes", instance_type(size)),
            "labels": labels,
            "disks": [
                disk("boot", Some(self.image()), common.disk),
                Launch::scratch_disk(size).map(|gib| disk("scratch", None, Some(gib))),
            ],
            "networkInterfaces": [{
                "subnetwork": self.subnet(),
                "accessConfigs": common.public_ip.then(|| json!([{ "type": "ONE_TO_ONE_NAT" }])),
            }],
            "tags": { "items": self.settings.network_tags },
            "metadata": { "items": [boot_item(self.launch.user_data(name, size, batch.zone.as_deref())?)] },
            "serviceAccounts": self.settings.service_account.as_ref().map(|email| {
                json!([{ "email": email, "scopes": [super::credentials::SCOPE] }])
            }),
            "guestAccelerators": attached_gpus(size).map(|kind| {
                json!([{ "acceleratorType": zonal("acceleratorTypes", &kind), "acceleratorCount": size.capacity.gpus }])
            }),
            "resourcePolicies": placement,
            "scheduling": {
                "onHostMaintenance": cannot_migrate.then_some("TERMINATE"),
                "automaticRestart": cannot_migrate.then_some(false),
                "provisioningModel": size.spot.then_some("SPOT"),
                "instanceTerminationAction": size.spot.then_some("DELETE"),
            },
        })))
    }
}

/// Google refuses to make a machine that it cannot move during maintenance, unless it is told to stop it then.
fn can_migrate(size: &Size) -> bool {
    let is_whole_host = instance_type(size).starts_with('h') || instance_type(size).ends_with("-metal");
    !size.spot && size.capacity.gpus == 0 && !is_whole_host
}

/// The type of GPU to attach to an N1. Other series come with theirs.
fn attached_gpus(size: &Size) -> Option<String> {
    let kind = size.gpu_type.as_ref().filter(|_| size.capacity.gpus > 0 && instance_type(size).starts_with("n1-"))?;
    Some(format!("nvidia-tesla-{}", kind.trim_start_matches("nvidia-tesla-")))
}

/// Every image from Google runs `startup-script`. `user-data` is for those with cloud-init or Ignition.
fn boot_item(user_data: String) -> Option<Value> {
    let key = if user_data.starts_with("#!") { "startup-script" } else { "user-data" };
    (!user_data.is_empty()).then(|| json!({ "key": key, "value": user_data }))
}

/// The path of what a person gave as a URL, a path, or a name within `parent`.
fn linked(parent: &str, given: &str) -> String {
    let start = ["projects/", "global/", "regions/"].iter().find_map(|word| given.find(word));
    start.map_or_else(|| format!("{parent}/{given}"), |start| given[start..].to_owned())
}
