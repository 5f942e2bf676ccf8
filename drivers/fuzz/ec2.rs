//! A fuzz target for EC2's replies.

use nodetide_pool::{Instance, InstanceState};

use super::errors;
use super::model::Reservation;
use crate::clouds::api::Reply;
use crate::fuzz::fuzz;

#[test]
fn replies() {
    let examples = [
        "<r><instancesSet><item><instanceId>i</instanceId><amiLaunchIndex>1</amiLaunchIndex><instanceState><name>pending\
         </name></instanceState><instanceType>t</instanceType><launchTime>2025-03-01T12:00:00Z</launchTime><stateReason>\
         <code>Client.X</code></stateReason><tagSet><item><key>nodetide-indexes</key><value>200+d1</value></item>\
         </tagSet></item></instancesSet></r>",
        "<Response><Errors><Error><Code>VcpuLimitExceeded</Code><Message>a &amp; b</Message></Error></Errors></Response>",
        r#"{"__type": "a#ThrottlingException", "message": "m"}"#,
    ];
    assert!(quick_xml::de::from_str::<Reservation>(examples[0]).is_ok(), "the example is understood");
    fuzz(&examples, |text| {
        errors::read(&Reply { status: 400, headers: Default::default(), body: text.into() });
        let Ok(reservation) = quick_xml::de::from_str::<Reservation>(text) else { return };
        for instance in reservation.instances_set.item {
            let instance = Instance::from(instance);
            assert!(instance.failure.is_none() || instance.state == InstanceState::Deleting);
        }
    });
}
