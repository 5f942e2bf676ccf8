//! The local driver, with real processes. No network lies between, so few troubles can befall it.

use std::cell::RefCell;
use std::fs;
use std::rc::Rc;

use nodetide_local::{Access, LocalCloud};
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{Cloud, InstanceRef, RefusalKind};
use serde_json::json;
use tempfile::TempDir;

use crate::conformance::{Subject, Trouble};

struct Lab {
    folder: TempDir,
    latest: RefCell<Option<LocalCloud>>,
}

impl Subject for Lab {
    const REFUSALS: &[RefusalKind] = &[RefusalKind::Invalid];

    async fn start() -> Self {
        let lab = Self { folder: TempDir::new().unwrap(), latest: RefCell::default() };
        lab.heal();
        lab
    }

    fn driver(&self) -> Rc<dyn Cloud> {
        let folder = self.folder.path();
        let command = json!([folder.join("sh"), "-c", r#"while [ -d "$0" ]; do sleep 0.5; done"#, folder]);
        let settings = serde_json::from_value(json!({ "isolation": "process-groups", "command": command })).unwrap();
        let cloud = LocalCloud::new("here", settings, folder, Access::Owner).unwrap();
        self.latest.replace(Some(cloud.clone()));
        Rc::new(cloud)
    }

    fn size(&self) -> Size {
        Size { name: "small".into(), capacity: Resources::new(1, 100, 0), ..Size::default() }
    }

    fn zone(&self) -> Option<Name> {
        None
    }

    fn inject(&self, trouble: Trouble) {
        assert_eq!(trouble, Trouble::Refusals(RefusalKind::Invalid));
        fs::remove_file(self.folder.path().join("sh")).unwrap();
    }

    fn heal(&self) {
        std::os::unix::fs::symlink("/bin/sh", self.folder.path().join("sh")).unwrap();
    }

    fn instances(&self) -> Vec<Name> {
        let files =
            fs::read_dir(self.folder.path().join("local/here")).unwrap().map(|entry| entry.unwrap().file_name());
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".json")?.into())).collect()
    }

    fn evict(&self, id: &str) {
        let (cloud, id) = (self.latest.borrow().clone().unwrap(), Name::from(id));
        tokio::task::spawn_local(async move { cloud.destroy(&[InstanceRef { name: id.clone(), id }]).await.unwrap() });
    }
}

conformance!(
    Lab,
    a_lost_reply_is_unknown_and_asking_again_makes_no_twin: "no network lies between",
    a_look_up_finds_what_a_lagging_listing_lacks: "its listings do not lag",
    a_partial_listing_is_an_error: "its listings have no pages",
    a_late_failure_is_refused_and_leaves_nothing: "a node starts within the call",
    throttling_is_typed_and_never_reads_as_empty: "it has no rates",
    a_shortage_gives_what_there_is_and_refuses_the_rest: "only the caps limit it",
    nodes_wanted_together_come_all_or_none: "only the caps limit it",
    a_stopped_instance_is_listed_and_can_be_destroyed: "a node runs or is gone",
    expired_tokens_are_renewed: "it has no credentials",
    garbage_is_an_error: "no network lies between",
    only_our_own_strays_are_swept: "its nodes have no disks",
);
