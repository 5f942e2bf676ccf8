//! Takes in what the pollers have listed.

mod changes;
mod cloud;
mod cluster;

use std::sync::Arc;

use nodetide_planner::{Name, Time};

pub(crate) use self::changes::Paired;
pub(crate) use self::cloud::CloudListings;
pub(crate) use self::cluster::{ClusterListings, take_queue};
use crate::ClusterNode;

pub struct Listing<T> {
    /// When its request began: it shows nothing older.
    pub began: Time,
    pub value: T,
}

pub struct NodeListing {
    /// See [`Cluster::identity`](crate::Cluster::identity).
    pub identity: Name,
    pub nodes: Arc<Vec<ClusterNode>>,
}
