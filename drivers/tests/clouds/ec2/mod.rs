//! The EC2 driver against its fake. The binary's tests run it against moto.

mod fake;
mod particulars;

use std::rc::Rc;

use nodetide_drivers::clouds::api::RealSettings;
use nodetide_drivers::clouds::ec2::Ec2Settings;
use nodetide_planner::{Name, Resources, Size};
use nodetide_pool::{Cloud, RefusalKind, Tags};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use self::fake::{Attachment, Fake, IMAGE};
use crate::conformance::{Subject, Trouble};
use crate::support;

const SCRIPT: &str = "#!/bin/sh\necho '{{name}}' \"$#\"\n";

struct Lab {
    fake: Fake,
    credentials: NamedTempFile,
}

impl Lab {
    /// With more keys than the few that every test needs.
    fn settings(&self, mut common: Value, mut own: Value, user_data: &str) -> RealSettings {
        let fast = json!({ "burst": 10_000, "per_second": 10_000 });
        (common["endpoint"], common["image"]) = (json!(self.fake.url), json!(IMAGE));
        common["rates"] = json!({ "run": fast, "run_instances": fast });
        (own["region"], own["credentials_file"]) = (json!("eu-west-1"), json!(self.credentials.path()));
        support::settings::<Ec2Settings>(common, own, user_data)
    }

    fn write_credentials(&self) {
        std::fs::write(&self.credentials, self.fake.credentials()).unwrap();
    }
}

impl Subject for Lab {
    async fn start() -> Self {
        let lab = Self { fake: Fake::start(), credentials: NamedTempFile::new().unwrap() };
        lab.fake.state().page_size = Some(3);
        lab.write_credentials();
        lab
    }

    fn driver(&self) -> Rc<dyn Cloud> {
        self.settings(json!({}), json!({ "subnets": ["subnet-a"] }), SCRIPT).connect().unwrap()
    }

    fn size(&self) -> Size {
        Size {
            name: "Medium.spot".into(),
            instance_type: Some("m7i.large".into()),
            capacity: Resources { scratch_mib: 1025, ..Resources::new(2, 7000, 0) },
            price: "0.05".parse().unwrap(),
            spot: true,
            ..Size::default()
        }
    }

    fn zone(&self) -> Option<Name> {
        Some("subnet-a".into())
    }

    fn inject(&self, trouble: Trouble) {
        let mut state = self.fake.state();
        let troubles = &mut state.troubles;
        match trouble {
            Trouble::LostCreateReplies => troubles.loses_launch_replies = true,
            Trouble::LaggingListings => troubles.lags = true,
            Trouble::PartialListings => troubles.fails_later_pages = true,
            Trouble::LateFailures => troubles.kills_new_instances = true,
            Trouble::Garbage => troubles.answers_garbage = true,
            Trouble::RoomFor(room) => troubles.room = Some(room),
            Trouble::Throttling | Trouble::Refusals(RefusalKind::Throttled) => {
                troubles.fails_all = Some((503, "RequestLimitExceeded"));
            }
            Trouble::Refusals(RefusalKind::Auth) => troubles.fails_all = Some((401, "AuthFailure")),
            Trouble::Refusals(RefusalKind::Quota) => troubles.fails_launches = Some((400, "VcpuLimitExceeded")),
            Trouble::Refusals(RefusalKind::Capacity) => troubles.room = Some(0),
            Trouble::Refusals(RefusalKind::Invalid) => troubles.fails_launches = Some((400, "InvalidGroup.NotFound")),
            Trouble::ExpiredTokens => {
                state.key += "X";
                drop(state);
                self.write_credentials();
            }
        }
    }

    fn heal(&self) {
        self.fake.state().troubles = Default::default();
    }

    fn instances(&self) -> Vec<Name> {
        self.fake.state().living().map(|machine| machine.id.as_str().into()).collect()
    }

    fn attachments(&self) -> usize {
        self.fake.state().attachments.len()
    }

    fn evict(&self, id: &str) {
        self.fake.state().end(id, "Server.SpotInstanceTermination");
    }

    fn stop(&self, id: &str) {
        self.fake.state().machine(id).state = "stopped";
    }

    fn plant_stray(&self, tags: &Tags) {
        let attachments = &mut self.fake.state().attachments;
        for kind in ["vol", "eni"] {
            attachments.push(Attachment {
                id: format!("{kind}-stray{}", attachments.len()),
                holder: None,
                goes_with_holder: false,
                tags: tags.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
                created: jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24),
            });
        }
    }
}

conformance!(Lab);
