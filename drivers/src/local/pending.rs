//! The signatures of the cloud and the queue, ahead of their bodies.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nodetide_actors::*;
use nodetide_planner::{Name, Queue};

use super::{Access, LocalCloudSettings, LocalQueueSettings};

#[derive(Clone)]
pub struct LocalCloud {}

impl LocalCloud {
    pub fn new(_name: &str, _: LocalCloudSettings, _state_dir: &Path, _: Access) -> DriverResult<Self> {
        unimplemented!()
    }
    pub fn isolation(&self) -> String {
        unimplemented!()
    }
    pub fn close(&self) {
        unimplemented!()
    }
}

#[async_trait(?Send)]
impl Cloud for LocalCloud {
    async fn list(&self, _: &str) -> DriverResult<Vec<Instance>> {
        unimplemented!()
    }
    async fn look_up(&self, _: &str, _: &[Name]) -> DriverResult<Vec<Instance>> {
        unimplemented!()
    }
    async fn create(&self, _: &Batch) -> DriverResult<Vec<Created>> {
        unimplemented!()
    }
    async fn destroy(&self, _: &[InstanceRef]) -> DriverResult<()> {
        unimplemented!()
    }
    fn timeout(&self) -> Duration {
        unimplemented!()
    }
}

#[derive(Clone)]
pub struct LocalQueue {}

impl LocalQueue {
    pub fn new(_: LocalQueueSettings, _state_dir: &Path, _clouds: Vec<LocalCloud>, _: Access) -> DriverResult<Self> {
        unimplemented!()
    }
    pub async fn finish_running(&self) {
        unimplemented!()
    }
    pub async fn end_running(&self) {
        unimplemented!()
    }
}

#[async_trait(?Send)]
impl Cluster for LocalQueue {
    async fn identity(&self) -> DriverResult<Name> {
        unimplemented!()
    }
    async fn queue(&self) -> DriverResult<Arc<Queue>> {
        unimplemented!()
    }
    async fn nodes(&self) -> DriverResult<Arc<Vec<ClusterNode>>> {
        unimplemented!()
    }
    async fn open(&self, _: &[Opening]) -> DriverResult<()> {
        unimplemented!()
    }
    async fn drain(&self, _: &[Name]) -> DriverResult<()> {
        unimplemented!()
    }
    async fn forget(&self, _: &[Name], _: bool) -> DriverResult<()> {
        unimplemented!()
    }
    fn timeout(&self) -> Duration {
        unimplemented!()
    }
}
