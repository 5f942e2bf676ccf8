//! The exec driver, with a script that relays each call to a cloud kept here.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nodetide_drivers::exec::{ExecCloud, ExecSettings};
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{Cloud, RefusalKind};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::conformance::{Subject, Trouble};

/// The suite makes one call at a time, so two pipes will do.
const RELAY: &str =
    r#"exec 3<>replies; cat >input; echo "$0" 1<>verbs; read -r code reply <&3; printf '%s\n' "$reply"; exit "$code""#;

#[derive(Default)]
struct World {
    instances: BTreeMap<String, Value>,
    trouble: Option<Trouble>,
}

impl World {
    /// An exit code and the output.
    fn answer(&mut self, verb: &str, input: &Value) -> String {
        let each = |list: &str| input[list].as_array().cloned().unwrap_or_default();
        let reply = match (verb, self.trouble) {
            (_, Some(Trouble::Garbage)) => return "0 <html>".into(),
            ("create", _) => {
                json!({ "results": each("nodes").iter().map(|node| self.create(input, node)).collect::<Vec<_>>() })
            }
            (_, Some(Trouble::Throttling | Trouble::Refusals(RefusalKind::Auth))) => return "1 no".into(),
            ("list", Some(Trouble::PartialListings)) => return r#"0 {"instances": ["#.into(),
            ("list", Some(Trouble::LaggingListings)) if input["ids"].is_null() => json!({ "instances": [] }),
            ("list", _) => json!({ "instances": self.instances.values().collect::<Vec<_>>() }),
            _ => {
                self.instances.retain(|id, _| each("instances").iter().all(|gone| gone["id"] != **id));
                json!({})
            }
        };
        if self.trouble == Some(Trouble::LostCreateReplies) { "1 reset".into() } else { format!("0 {reply}") }
    }

    fn create(&mut self, batch: &Value, node: &Value) -> Value {
        let refused = |kind| json!({ "name": node["name"], "error": { "kind": kind, "message": "no" } });
        match &mut self.trouble {
            Some(Trouble::Throttling) => return refused(RefusalKind::Throttled),
            Some(Trouble::Refusals(kind)) => return refused(*kind),
            Some(Trouble::RoomFor(0)) => return refused(RefusalKind::Capacity),
            Some(Trouble::RoomFor(room)) => *room -= 1,
            _ => {}
        }
        let id = format!("i-{}", node["name"].as_str().unwrap());
        self.instances.entry(id.clone()).or_insert(json!({
            "id": id, "name": node["name"], "size": node["size"], "owner": batch["owner"], "tags": batch["tags"],
            "state": "running", "created": jiff::Timestamp::now(),
        }));
        json!({ "name": node["name"], "id": id })
    }
}

struct Lab {
    folder: TempDir,
    world: Arc<Mutex<World>>,
    verbs: File,
}

impl Subject for Lab {
    async fn start() -> Self {
        let (folder, world) = (TempDir::new().unwrap(), Arc::<Mutex<World>>::default());
        let [verbs, mut replies] = ["verbs", "replies"].map(|name| {
            let path = folder.path().join(name);
            rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
            File::options().read(true).write(true).open(path).unwrap()
        });
        let (calls, input, shared) =
            (BufReader::new(verbs.try_clone().unwrap()), folder.path().join("input"), world.clone());
        std::thread::spawn(move || {
            for verb in calls.lines().map(Result::unwrap).take_while(|verb| !verb.is_empty()) {
                let input = serde_json::from_slice(&fs::read(&input).unwrap()).unwrap();
                writeln!(replies, "{}", shared.lock().unwrap().answer(&verb, &input)).unwrap();
            }
        });
        Self { folder, world, verbs }
    }

    fn driver(&self) -> Rc<dyn Cloud> {
        let (arguments, folder) = (vec!["-c".into(), RELAY.into()], self.folder.path().into());
        let settings = ExecSettings { program: "sh".into(), arguments, folder, timeout: Duration::from_mins(1) };
        Rc::new(ExecCloud::new(settings, Default::default()))
    }

    fn size(&self) -> Size {
        Size { name: "small".into(), capacity: Resources::new(2, 1000, 0), spot: true, ..Size::default() }
    }

    fn zone(&self) -> Option<Name> {
        None
    }

    fn inject(&self, trouble: Trouble) {
        assert!(!matches!(trouble, Trouble::LateFailures | Trouble::ExpiredTokens));
        self.world.lock().unwrap().trouble = Some(trouble);
    }

    fn heal(&self) {
        self.world.lock().unwrap().trouble = None;
    }

    fn instances(&self) -> Vec<Name> {
        self.world.lock().unwrap().instances.keys().map(Name::from).collect()
    }

    fn evict(&self, id: &str) {
        self.world.lock().unwrap().instances.remove(id);
    }

    fn stop(&self, id: &str) {
        self.world.lock().unwrap().instances.get_mut(id).unwrap()["state"] = "stopped".into();
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        writeln!(self.verbs).ok();
    }
}

conformance!(
    Lab,
    a_late_failure_is_refused_and_leaves_nothing: "following a create is the script's business",
    nodes_wanted_together_come_all_or_none: "that is the script's business",
    expired_tokens_are_renewed: "credentials are the script's business",
    only_our_own_strays_are_swept: "disks are the script's business",
);
