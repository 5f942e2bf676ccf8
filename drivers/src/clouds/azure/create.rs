//! Sends a PUT for each machine, and follows it until the machine runs.

use nodetide_planner::Name;
use nodetide_pool::{Batch, Created, DriverResult, Instance};
use reqwest::Method;
use reqwest::header::IF_NONE_MATCH;
use serde::Deserialize;

use super::arm::{MACHINES, NETWORK_WRITE, WRITE};
use super::driver::Azure;
use super::errors::Problem;
use super::machine_body::MachineBody;
use super::resources::Status;
use crate::clouds::api::{Deadlines, Fault, PerInstance, Progress, Submitted, create_each, link_within};

const EXISTS_ALREADY: u16 = 412;

#[derive(Deserialize)]
struct Operation {
    status: String,
    error: Option<Problem>,
}

impl PerInstance for Azure {
    const EXISTS_AT_ONCE: bool = true;

    async fn list_batch(&self, batch: &Batch) -> Result<Vec<Instance>, Fault> {
        let machines = self.machines(&batch.owner).await?.into_iter();
        Ok(machines.filter(|machine| !machine.has_failed()).map(Instance::from).collect())
    }

    async fn progress(&self, submitted: &Submitted) -> Result<Progress, Fault> {
        let Some(url) = &submitted.operation else {
            return Ok(self.machine(&submitted.id).await?.map_or(Progress::Going, |machine| machine.progress()));
        };
        let Operation { status, error } = self.arm.get(url.clone()).await?;
        Ok(match status.to_lowercase().as_str() {
            "succeeded" => Progress::Ready,
            "failed" | "canceled" => {
                Progress::Failed(error.map_or_else(|| Fault::unknown(status), |error| error.fault()))
            }
            _ => Progress::Going,
        })
    }
}

impl Azure {
    pub(super) async fn put_all(&self, batch: &Batch) -> DriverResult<Vec<Created>> {
        let deadlines = Deadlines::from_now(self);
        let body = MachineBody::prepare(self, batch).await;
        create_each(self, batch, deadlines, async |name| self.put(&body, name).await).await
    }

    async fn put(&self, body: &MachineBody<'_>, name: &Name) -> Result<Submitted, Fault> {
        let api = &self.arm.api;
        let request = api.request(Method::PUT, self.arm.in_group(MACHINES, name)).header(IF_NONE_MATCH, "*");
        let request = request.json(&body.for_name(name)?);
        api.pace(NETWORK_WRITE, 1 + u32::from(body.spec.has_public_ip())).await?;
        let operation = match api.send(WRITE, request).await {
            Ok(reply) => {
                reply.json::<Status>()?;
                reply.header("azure-asyncoperation").and_then(|link| link_within(&self.arm.endpoint, link).ok())
            }
            Err(fault) if fault.status == EXISTS_ALREADY => None,
            Err(fault) => return Err(fault),
        };
        Ok(Submitted { id: name.clone(), operation })
    }
}
