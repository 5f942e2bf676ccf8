//! What a running pool asks about its spot nodes.

use std::collections::BTreeSet;

use nodetide_planner::{Money, Name, Size};
use nodetide_pool::OWNER_TAG;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::driver::Ec2;
use super::query::{DESCRIBE, Query};
use crate::clouds::api::{Fault, instance_type};

const MARKED: &str = "marked-for-termination";
const MOST_TYPES_AT_ONCE: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpotRequest {
    instance_id: Option<Name>,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    code: String,
}

impl Ec2 {
    /// An instance's spot request shows the notice too, so neither the node nor an event queue has to pass it on.
    pub(super) async fn marked_for_termination(&self, owner: &str) -> Result<Vec<Name>, Fault> {
        let query = Query::new("DescribeSpotInstanceRequests").tagged(OWNER_TAG, owner).filter("status-code", [MARKED]);
        let requests: Vec<SpotRequest> = self.pages(DESCRIBE, query).await?;
        Ok(requests.into_iter().filter(|it| it.status.code == MARKED).filter_map(|it| it.instance_id).collect())
    }

    /// By instance type.
    pub(super) async fn spot_prices_of(&self, sizes: &[Size]) -> Result<FxHashMap<String, Money>, Fault> {
        let zones: Vec<Name> = self.places().await?.into_iter().map(|(_, zone)| zone).collect();
        let types = Vec::from_iter(sizes.iter().map(instance_type).collect::<BTreeSet<_>>());
        let mut prices = FxHashMap::default();
        for some in types.chunks(MOST_TYPES_AT_ONCE) {
            prices.extend(self.spot_price_history(&zones, some).await?);
        }
        Ok(prices)
    }
}
