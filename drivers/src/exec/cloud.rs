//! The verbs `list`, `create` and `destroy`.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_planner::Name;
use nodetide_pool::user_data::{Template, TemplateError};
use nodetide_pool::{
    Batch, Cloud, Created, DriverResult, Instance, InstanceRef, InstanceState, Refusal, RefusalKind, Tags,
};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{Amount, Id, distinct};
use super::script::{EmptyReply, Script};
use super::settings::ExecSettings;
use crate::time;

pub struct ExecCloud {
    script: Script,
    user_data: RefCell<Template>,
}

#[derive(Deserialize)]
struct ListReply {
    instances: Vec<Listed>,
}

#[derive(Deserialize)]
pub(super) struct Listed {
    id: Id,
    name: Name,
    size: Name,
    owner: Name,
    state: InstanceState,
    created: jiff::Timestamp,
    tags: Option<Tags>,
}

#[derive(Deserialize)]
pub(super) struct CreateReply {
    results: Vec<CreateResult>,
}

#[derive(Deserialize)]
struct CreateResult {
    name: Id,
    id: Option<Id>,
    error: Option<CreateError>,
}

#[derive(Deserialize)]
struct CreateError {
    kind: RefusalKind,
    message: String,
    retry_after_s: Option<Amount>,
}

impl ExecCloud {
    pub fn new(settings: ExecSettings, user_data: Template) -> Self {
        Self { script: Script::new(settings), user_data: RefCell::new(user_data) }
    }

    /// Called when the config is reloaded.
    pub fn set_user_data(&self, user_data: Template) {
        self.user_data.replace(user_data);
    }

    async fn instances(&self, input: Value) -> DriverResult<Vec<Instance>> {
        let ListReply { instances } = self.script.call("list", input).await?;
        distinct("instances", "id", instances.iter().map(|listed| &listed.id.0))
            .map_err(|problem| self.script.bad_reply("list", problem))?;
        Ok(instances.into_iter().map(Instance::from).collect())
    }

    /// One item of the `nodes` that `create` gets.
    fn node_request(&self, name: &str, batch: &Batch) -> Result<Value, TemplateError> {
        let size = &batch.size;
        let mut node = json!({
            "name": name,
            "size": size.name,
            "cpus": size.capacity.cpus(),
            "memory_mib": size.capacity.memory_mib,
            "gpus": size.capacity.gpus,
            "scratch_mib": size.capacity.scratch_mib,
            "features": size.features,
            "spot": size.spot,
            "user_data": self.user_data.borrow().render(name, size, batch.zone.as_deref())?,
        });
        if let Some(zone) = &batch.zone {
            node["zone"] = zone.as_str().into();
        }
        Ok(node)
    }

    fn outcomes(&self, batch: &Batch, results: Vec<CreateResult>) -> Result<Vec<Created>, String> {
        distinct("results", "name", results.iter().map(|result| &result.name.0))?;
        let asked: FxHashSet<&Name> = batch.names.iter().collect();
        let created = results.into_iter().enumerate().map(|(index, CreateResult { name: Id(name), id, error })| {
            if !asked.contains(&name) {
                return Err(format!("results[{index}].name: `{name}` was not asked for"));
            }
            match (id, error) {
                (Some(Id(id)), None) => Ok(Created::new(name, Ok(id))),
                (None, Some(error)) => Ok(Created::new(name, Err(self.refusal(&error)))),
                _ => Err(format!("results[{index}]: expected either `id` or `error`")),
            }
        });
        created.collect()
    }

    fn refusal(&self, error: &CreateError) -> Refusal {
        Refusal {
            retry_after: error.retry_after_s.map(Amount::seconds),
            ..Refusal::new(error.kind, self.script.secrets.fit_to_show(&error.message))
        }
    }
}

impl From<Listed> for Instance {
    fn from(Listed { id: Id(id), name, size, owner, state, created, tags }: Listed) -> Self {
        let tags = tags.filter(|tags| !tags.is_empty()).map(Arc::new);
        Self { id, name, size, owner, state, created: time(created), tags, failure: None }
    }
}

#[async_trait(?Send)]
impl Cloud for ExecCloud {
    async fn list(&self, owner: &str) -> DriverResult<Vec<Instance>> {
        self.instances(json!({ "owner": owner })).await
    }

    async fn look_up(&self, owner: &str, ids: &[Name]) -> DriverResult<Vec<Instance>> {
        self.instances(json!({ "owner": owner, "ids": ids })).await
    }

    async fn create(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let nodes: Result<Vec<Value>, _> = batch.names.iter().map(|name| self.node_request(name, batch)).collect();
        let nodes = nodes.map_err(|error| self.script.error("create", format_args!("was not run: {error}")))?;
        let input = json!({ "owner": batch.owner, "tags": batch.tags, "nodes": nodes });
        let CreateReply { results } = self.script.call("create", input).await?;
        self.outcomes(batch, results).map_err(|problem| self.script.bad_reply("create", problem))
    }

    async fn destroy(&self, instances: &[InstanceRef]) -> DriverResult<()> {
        self.script.call("destroy", json!({ "instances": instances })).await.map(|EmptyReply {}| ())
    }

    fn timeout(&self) -> Duration {
        self.script.timeout()
    }
}
