//! A fuzz target for a script's replies.

use nodetide_pool::{ClusterNode, Instance};

use super::cloud::{CreateReply, Listed};
use super::cluster::{ListedNode, QueueReply};
use super::script::read_reply;
use crate::fuzz::fuzz;

#[test]
fn replies() {
    let examples = [
        r#"{"jobs":[{"id":2,"cpus":0.5,"memory_mib":1,"nodes":5,"count":6,"limit_s":8,"features":["a"]}],
            "running":[{"id":"r","cpus":1,"memory_mib":1,"started":"1970-01-01T00:00:09Z","on":["n"]}]}"#,
        r#"{"name":"n","state":"held","jobs":2,"instance":7,"reason":"r","free":{"cpus":1,"memory_mib":2.9,"gpus":3}}"#,
        r#"{"id":7,"name":"n","size":"s","owner":"o","state":"stopped","created":"1970-01-01T01:00:02+01:00","tags":{}}"#,
        r#"{"results":[{"name":"a","id":"i"},{"name":"c","error":{"kind":"quota","message":"m","retry_after_s":1.5}}]}"#,
    ];
    fuzz(&examples, |text| {
        let reply = text.as_bytes();
        let _ = read_reply::<CreateReply>(reply);
        let _ = read_reply::<Listed>(reply).map(Instance::from);
        let _ = read_reply::<ListedNode>(reply).map(ClusterNode::from);
        let queue = read_reply(reply).and_then(QueueReply::into_queue).unwrap_or_default();
        assert!(queue.waiting.iter().all(|job| !job.id.is_empty() && job.count > 0 && job.shape.nodes > 0));
    });
}
