//! The embedded queue, with real processes. It cannot evict, and nobody but nodetide can drain its nodes.

use std::fs;
use std::rc::Rc;
use std::time::Duration;

use nodetide_local::{Access, Isolation, JobSpec, LocalCloud, LocalCloudSettings, LocalQueue, OsText};
use nodetide_planner::{Resources, Size};
use nodetide_pool::{Batch, Cloud, Cluster, InstanceRef};
use tempfile::TempDir;

use crate::conformance::{NODE_CPUS, Subject, cluster_conformance};

struct Embedded {
    queue: LocalQueue,
    cloud: LocalCloud,
    folder: TempDir,
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

impl Subject for Embedded {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let settings = LocalCloudSettings { isolation: Isolation::ProcessGroups, ..LocalCloudSettings::default() };
        let cloud = LocalCloud::new("here", settings, folder.path(), Access::Owner).unwrap();
        let queue = LocalQueue::new(Default::default(), folder.path(), vec![cloud.clone()], Access::Owner).unwrap();
        Self { queue, cloud, folder }
    }

    fn driver(&self) -> Rc<dyn Cluster> {
        Rc::new(self.queue.clone())
    }

    fn boot(&self, name: &str) {
        let batch = Batch {
            owner: "lab".into(),
            id: name.into(),
            size: Size { name: "small".into(), capacity: Resources::new(NODE_CPUS, 1000, 0), ..Size::default() },
            tags: Default::default(),
            names: vec![name.into()],
            zone: None,
            together: false,
        };
        block_on(self.cloud.create(&batch)).unwrap();
    }

    fn unplug(&self, name: &str) {
        block_on(self.cloud.destroy(&[InstanceRef { id: name.into(), name: name.into() }])).unwrap();
    }

    fn submit(&self, cpus: u32) {
        let command = ["/bin/sh", "-c", "until [ -e go ]; do /bin/sleep 0.05; done"];
        let job = JobSpec {
            command: command.map(|word| OsText::Text(word.into())).into(),
            folder: self.folder.path().as_os_str().to_owned().into(),
            cpus,
            memory_mib: Some(100),
            time_limit: Some(Duration::from_mins(10)),
            ..JobSpec::default()
        };
        block_on(self.queue.submit(job)).unwrap();
    }

    fn finish(&self) {
        fs::write(self.folder.path().join("go"), "").unwrap();
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        block_on(self.queue.end_running());
        self.cloud.close();
    }
}

cluster_conformance!(Embedded);
