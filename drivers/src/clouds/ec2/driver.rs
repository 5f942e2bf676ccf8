//! The connection to EC2, and the look-ups that the other files share.

use std::cell::RefCell;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use nodetide_planner::Name;
use nodetide_pool::{Instance, OWNER_TAG};
use reqwest::{Method, Url};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::errors;
use super::model::{ConsoleOutput, Described, Image, InstanceType, Reservation};
use super::query::{DESCRIBE, Listing, PRICING, Query};
use super::settings::{Ec2Settings, endpoint};
use super::signing::Signer;
use crate::clouds::api::{Api, Call, Fault, Launch, Page, all_pages};
use crate::wording::fit_to_show;

const LIVING_STATES: [&str; 5] = ["pending", "running", "stopping", "stopped", "shutting-down"];
pub const MOST_FILTER_VALUES: usize = 190;

pub struct Ec2 {
    pub api: Api,
    endpoint: Url,
    pub own: Ec2Settings,
    pub launch: Launch,
    images: RefCell<FxHashMap<String, Rc<Image>>>,
    types: RefCell<FxHashMap<String, Rc<InstanceType>>>,
    /// The client tokens of launches whose outcome is unknown.
    pub unanswered: RefCell<FxHashSet<String>>,
    /// Terminated instances whose failure a look-up has passed on.
    reported: RefCell<FxHashSet<Name>>,
}

/// One of AWS's services that take JSON: prices, or quotas.
pub struct JsonService {
    api: Api,
    endpoint: Url,
}

impl JsonService {
    pub async fn call<T: DeserializeOwned>(&self, target: &str, body: &Value) -> Result<T, Fault> {
        let request = self.api.request(Method::POST, self.endpoint.clone());
        let request = request.header("content-type", "application/x-amz-json-1.1").header("x-amz-target", target);
        self.api.json(PRICING, request.json(body)).await
    }
}

impl Ec2 {
    pub fn new(own: &Ec2Settings, launch: &Launch) -> Result<Self, Fault> {
        let default = format!("https://ec2.{}.{}/", own.region, own.domain());
        let endpoint = endpoint(launch.common.endpoint.as_ref(), "AWS_ENDPOINT_URL_EC2", default)?;
        let signer = Rc::new(Signer::new(own, launch, "ec2", &own.region));
        Ok(Self {
            api: Api::new(&endpoint, &launch.common, signer, errors::read)?,
            endpoint,
            own: own.clone(),
            launch: launch.clone(),
            images: RefCell::default(),
            types: RefCell::default(),
            unanswered: RefCell::default(),
            reported: RefCell::default(),
        })
    }

    /// An EC2 behind plain HTTP is a stand-in, whose keys are not for AWS, so it gets these calls too.
    pub fn json_service(
        &self,
        (name, region): (&'static str, &str),
        key: Option<&Url>,
        variable: &str,
        default: String,
    ) -> Result<JsonService, Fault> {
        let stand_in = Some(&self.endpoint).filter(|url| url.scheme() == "http");
        let endpoint = endpoint(key.or(stand_in), variable, default)?;
        let signer = Rc::new(Signer::new(&self.own, &self.launch, name, region));
        Ok(JsonService { api: Api::new(&endpoint, &self.launch.common, signer, errors::read)?, endpoint })
    }

    pub async fn call<T: DeserializeOwned>(&self, call: Call, query: &Query) -> Result<T, Fault> {
        let request = self.api.request(Method::POST, self.endpoint.clone()).form(&query.pairs);
        let named = |fault: Fault| {
            let message = fault.message.strip_prefix(call.name).and_then(|rest| rest.strip_prefix(": "));
            Fault { message: format!("{}: {}", query.action(), message.unwrap_or(&fault.message)), ..fault }
        };
        let reply = self.api.send(call, request).await.map_err(named)?;
        let unreadable = |error| Fault::unknown(fit_to_show(&format!("cannot read the reply: {error}"), &[]));
        quick_xml::de::from_reader(&reply.body[..]).map_err(unreadable).map_err(named)
    }

    pub async fn pages<T: DeserializeOwned>(&self, call: Call, query: Query) -> Result<Vec<T>, Fault> {
        let query = &query;
        let page = |token: Option<String>| async move {
            let listing: Listing<T> = self.call(call, &query.clone().maybe("NextToken", token)).await?;
            Ok(Page { items: listing.reservation_set.item, next: listing.next_token })
        };
        all_pages(page).await
    }

    pub async fn describe_instances(&self, query: Query) -> Result<Vec<Described>, Fault> {
        let reservations: Vec<Reservation> = self.pages(DESCRIBE, query.with("MaxResults", 1000)).await?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.instances_set.item).collect())
    }

    pub async fn living(&self, owner: &str) -> Result<Vec<Instance>, Fault> {
        let query =
            Query::new("DescribeInstances").tagged(OWNER_TAG, owner).filter("instance-state-name", LIVING_STATES);
        let found = self.describe_instances(query).await?;
        Ok(found.into_iter().filter(|it| it.state().is_some()).map(Instance::from).collect())
    }

    /// Terminated ones too. As a filter, an id that EC2 does not know fails nothing.
    pub async fn by_id(&self, ids: &[Name]) -> Result<Vec<Described>, Fault> {
        let mut found = Vec::new();
        for some in ids.chunks(MOST_FILTER_VALUES) {
            found.extend(self.describe_instances(Query::new("DescribeInstances").filter("instance-id", some)).await?);
        }
        Ok(found)
    }

    /// One that EC2 failed to start is given once more, as deleting, so that the cause reaches the daemon.
    pub async fn find(&self, ids: &[Name]) -> Result<Vec<Instance>, Fault> {
        let mut found = self.by_id(ids).await?;
        let mut reported = self.reported.borrow_mut();
        let mut is_news = |id: &Name| !reported.remove(id) && reported.insert(id.clone());
        found.retain(|it| it.state().is_some() || (it.launch_failure().is_some() && is_news(&it.instance_id)));
        Ok(found.into_iter().map(Instance::from).collect())
    }

    pub async fn image(&self, id: &str) -> Result<Rc<Image>, Fault> {
        if let Some(known) = self.images.borrow().get(id) {
            return Ok(known.clone());
        }
        let images: Vec<Image> = self.pages(DESCRIBE, Query::new("DescribeImages").with("ImageId.1", id)).await?;
        let image = images.into_iter().find(|image| image.image_state == "available");
        let image = image.ok_or_else(|| Fault::invalid(format_args!("the image {id} is not available")))?;
        Ok(self.images.borrow_mut().entry(id.to_owned()).or_insert(Rc::new(image)).clone())
    }

    /// Those of `names` that the region has.
    pub async fn instance_types(&self, names: &[&str]) -> Result<Vec<InstanceType>, Fault> {
        let mut found = Vec::new();
        for some in names.chunks(MOST_FILTER_VALUES) {
            found
                .extend(self.pages(DESCRIBE, Query::new("DescribeInstanceTypes").filter("instance-type", some)).await?);
        }
        Ok(found)
    }

    pub async fn instance_type(&self, name: &str) -> Result<Rc<InstanceType>, Fault> {
        if let Some(known) = self.types.borrow().get(name) {
            return Ok(known.clone());
        }
        let found = self.instance_types(&[name]).await?.into_iter().find(|it| it.instance_type == name);
        let found = found.ok_or_else(|| Fault::invalid(format_args!("the region has no instance type {name}")))?;
        Ok(self.types.borrow_mut().entry(name.to_owned()).or_insert(Rc::new(found)).clone())
    }

    /// Only Nitro machines can give their latest output. Others give what they wrote soon after booting.
    pub async fn console_output(&self, id: &str) -> Result<String, Fault> {
        let query = Query::new("GetConsoleOutput").with("InstanceId", id);
        let reply: ConsoleOutput = match self.call(DESCRIBE, &query.clone().with("Latest", true)).await {
            Err(fault) if fault.code == "UnsupportedOperation" => self.call(DESCRIBE, &query).await?,
            other => other?,
        };
        let bytes = BASE64_STANDARD.decode(reply.output.trim()).map_err(Fault::unknown)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
