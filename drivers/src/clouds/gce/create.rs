//! Inserts a batch: in bulk if its nodes can share their user data, and else one by one.

use nodetide_planner::Name;
use nodetide_pool::{BATCH_TAG, Batch, Created, DriverResult, Instance, RefusalKind};
use reqwest::{Method, Url};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::compute::{Machine, Operation, WRITE};
use super::driver::Gce;
use super::labels;
use super::properties::Insert;
use crate::clouds::api::{
    Deadlines, Fault, LaunchSpec, PerInstance, Progress, SharedScript, Step, Submitted, create_each, follow, outcomes,
};

const CONFLICT: u16 = 409;
const ASK_NAME: &str =
    "index=$(ask -H 'Metadata-Flavor: Google' http://metadata.google.internal/computeMetadata/v1/instance/name)";

/// What all nodes of the batch can boot with. A script that holds the name is wrapped only for nodes that must come
/// all or none, since the wrapper needs `curl`.
fn shared_user_data(batch: &Batch, spec: &LaunchSpec<'_>) -> Option<String> {
    let text = spec.user_data(SharedScript::MARK, batch.zone.as_deref()).ok().filter(|_| batch.names.len() > 1)?;
    let can_share = !text.contains(SharedScript::MARK) || (batch.together && SharedScript::is_possible(spec.template));
    can_share.then(|| SharedScript::wrap(text, ASK_NAME))
}

impl PerInstance for Gce {
    const EXISTS_AT_ONCE: bool = false;

    async fn list_batch(&self, batch: &Batch) -> Result<Vec<Instance>, Fault> {
        let machines = self.compute.in_region::<Machine>(&labels::filter(BATCH_TAG, &batch.id)).await?;
        Ok(machines.into_iter().map(Instance::from).collect())
    }

    async fn progress(&self, submitted: &Submitted) -> Result<Progress, Fault> {
        match &submitted.operation {
            Some(operation) => self.compute.progress(operation).await,
            None => Ok(Progress::Ready),
        }
    }
}

impl Gce {
    pub(super) async fn insert(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let (deadlines, spec) = (Deadlines::from_now(self), self.launch.spec(&batch.size));
        let in_bulk = match (spec.require_zone(batch.zone.as_ref()), shared_user_data(batch, &spec)) {
            (Err(fault), _) => Some(Err(fault)),
            (Ok(()), Some(text)) => {
                self.insert_in_bulk(batch, self.properties(batch, &spec, &text, Insert::Bulk), deadlines).await
            }
            (Ok(()), None) => None,
        };
        match in_bulk {
            Some(outcome) => {
                outcomes(batch.names.iter().map(|name| (name.clone(), outcome.clone().map(|()| self.id(batch, name)))))
            }
            None => create_each(self, batch, deadlines, async |name| self.insert_one(batch, &spec, name).await).await,
        }
    }

    async fn insert_one(&self, batch: &Batch, spec: &LaunchSpec<'_>, name: &Name) -> Result<Submitted, Fault> {
        let mut body = self.properties(batch, spec, &spec.user_data(name, batch.zone.as_deref())?, Insert::Single);
        body["name"] = json!(name);
        let operation = match self.start(batch, "instances", name, &body).await {
            Err(fault) if fault.status == CONFLICT && fault.code == "alreadyExists" => None,
            started => Some(started?),
        };
        Ok(Submitted { id: self.id(batch, name), operation })
    }

    /// All or none. `None` if single inserts can do better: get what room there is, or find what exists already.
    async fn insert_in_bulk(
        &self,
        batch: &Batch,
        properties: Value,
        deadlines: Deadlines,
    ) -> Option<Result<(), Fault>> {
        let names: Map<_, _> = batch.names.iter().map(|name| (name.to_string(), json!({}))).collect();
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
            Err(fault) => return Some(Err(fault.of_create())),
        };
        let is_clean_refusal = batch.together
            && !fault.code.contains("ALREADY_EXISTS")
            && self.list_batch(batch).await.is_ok_and(|left| left.is_empty());
        is_clean_refusal.then(|| Err(fault.as_final_refusal()))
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
        Ok(self.compute.operation_url(zone, &operation))
    }

    fn id(&self, batch: &Batch, name: &str) -> Name {
        format!("{}/{name}", self.zone(batch)).into()
    }
}
