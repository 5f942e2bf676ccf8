use std::sync::Arc;
use std::time::Duration;

use nodetide_planner::{Constraint, Job, Resources, Shape, Size, Time};
use nodetide_pool::user_data::Template;
use nodetide_pool::{Batch, Cloud, Cluster, ClusterNodeState, Created, InstanceState, Refusal, RefusalKind};
use proptest::prelude::*;

use super::*;

const INSTANCE: &str =
    r#"{"id": 7, "name": "n", "size": "s", "owner": "o", "state": "stopped", "created": "1970-01-01T01:00:02+01:00"}"#;
const QUEUE: &str = r#"{"new": 1, "jobs": [
    {"id": "a", "cpus": 0.5, "memory_mib": 10.2, "gpus": null},
    {"id": "none", "cpus": 1, "memory_mib": 1, "count": 0},
    {"id": 2, "cpus": 4, "memory_mib": 1, "gpus": 2, "scratch_mib": 3, "nodes": 5, "count": 6, "priority": -7,
     "limit_s": 8, "features": ["ib"], "spot": true, "group": "ann", "account": "vision"}],
    "running": [{"id": "r", "cpus": 1, "memory_mib": 1, "started": "1970-01-01T00:00:09Z", "on": ["n"]}]}"#;

/// Runs `script` in a shell, with `$0` as given.
fn shell(script: &str, argument: &str) -> ExecSettings {
    let arguments = ["-c", script, argument].map(str::to_owned).to_vec();
    ExecSettings { program: "sh".into(), arguments, folder: std::env::temp_dir(), timeout: Duration::from_secs(90) }
}

fn replying(reply: &str) -> ExecSettings {
    shell(&format!("cat <<'END'\n{reply}\nEND"), "sh")
}

fn cloud(reply: &str) -> ExecCloud {
    ExecCloud::new(replying(reply), Template::default())
}

fn batch() -> Batch {
    let names = ["a", "b", "c"].map(Into::into).to_vec();
    Batch {
        owner: "o".into(),
        id: "x".into(),
        size: Size::default(),
        tags: Arc::default(),
        names,
        zone: None,
        together: false,
    }
}

#[tokio::test]
async fn every_field_of_a_job_is_read() {
    let queue = ExecCluster::new(replying(QUEUE)).queue().await.unwrap();
    let small = Job::new("a", Shape::new(Resources { millicpus: 500, memory_mib: 11, ..Resources::NONE }, 1));
    let need = Resources { scratch_mib: 3, ..Resources::new(4, 1, 2) };
    let shape = Shape { constraint: Constraint::all_of(["ib".into()]), spot: true, ..Shape::new(need, 5) };
    let (limit, group, account) = (Some(Duration::from_secs(8)), Some("ann".into()), Some("vision".into()));
    assert_eq!(queue.waiting, [small, Job { count: 6, priority: -7, limit, group, account, ..Job::new("2", shape) }]);
    assert_eq!((queue.running[0].started, &queue.running[0].on[..]), (Time::from_millis(9000), &["n".into()][..]));
}

#[tokio::test]
async fn the_same_reply_gives_the_same_queue_and_another_does_not() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cluster = ExecCluster::new(shell(r#"cat "$0""#, file.path().to_str().unwrap()));
    let queue_of = async |reply: &str| {
        std::fs::write(&file, reply).unwrap();
        cluster.queue().await.unwrap()
    };
    assert!(Arc::ptr_eq(&queue_of(QUEUE).await, &queue_of(QUEUE).await));
    assert_eq!(queue_of(&QUEUE.replace("0.5", "0.6")).await.waiting[0].shape.need.millicpus, 600);
}

#[tokio::test]
async fn a_node_has_scratch_for_any_job() {
    let reply =
        r#"{"nodes": [{"name": "n", "state": "held", "jobs": 2, "free": {"cpus": 1, "memory_mib": 2.9, "gpus": 3}}]}"#;
    let node = ExecCluster::new(replying(reply)).nodes().await.unwrap()[0].clone();
    let free = Resources { scratch_mib: u32::MAX, ..Resources::new(1, 2, 3) };
    assert_eq!((node.state, node.jobs, node.free), (ClusterNodeState::Held, 2, free));
    assert_eq!((node.allocatable, node.instance, node.reason), (None, None, None));
}

#[tokio::test]
async fn a_node_may_give_its_instance_its_capacity_and_a_reason() {
    let reply = r#"{"nodes": [{"name": "n", "state": "down", "jobs": 0, "instance": 42, "reason": "bad\ndisk",
        "free": {"cpus": 0, "memory_mib": 0, "gpus": 0}, "allocatable": {"cpus": 1, "memory_mib": 2, "gpus": 3}}]}"#;
    let node = ExecCluster::new(replying(reply)).nodes().await.unwrap()[0].clone();
    assert_eq!(node.allocatable, Some(Resources { scratch_mib: u32::MAX, ..Resources::new(1, 2, 3) }));
    assert_eq!((node.instance, node.reason), (Some("42".into()), Some("bad disk".into())));
}

#[tokio::test]
async fn empty_text_in_an_optional_field_counts_as_left_out() {
    let reply = r#"{"nodes": [{"name": "n", "state": "open", "jobs": 0, "instance": "", "reason": "",
        "free": {"cpus": 0, "memory_mib": 0, "gpus": 0}}]}"#;
    let node = ExecCluster::new(replying(reply)).nodes().await.unwrap()[0].clone();
    let queue = ExecCluster::new(replying(&QUEUE.replace("vision", ""))).queue().await.unwrap();
    assert_eq!((node.instance, node.reason, queue.waiting[1].account.clone()), (None, None, None));
}

#[tokio::test]
async fn each_node_of_a_create_has_the_batchs_zone_if_there_is_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = shell(r#"cat > "$0"; echo '{"results": []}'"#, file.path().to_str().unwrap());
    let cloud = ExecCloud::new(script, Template::default());
    for zone in [Some("west"), None] {
        cloud.create(&Batch { zone: zone.map(Into::into), ..batch() }).await.unwrap();
        let input: serde_json::Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let zones: Vec<_> = input["nodes"].as_array().unwrap().iter().map(|node| node.get("zone").cloned()).collect();
        assert_eq!(zones, vec![zone.map(Into::into); 3]);
    }
}

#[tokio::test]
async fn empty_tags_are_no_tags() {
    let reply = format!(r#"{{"instances": [{}]}}"#, INSTANCE.replace('}', r#", "tags": {}}"#));
    let instance = cloud(&reply).list("o").await.unwrap().remove(0);
    let read = (&*instance.id, instance.state, instance.created, instance.tags);
    assert_eq!(read, ("7", InstanceState::Stopped, Time::from_millis(2000), None));
}

#[tokio::test]
async fn a_create_is_accepted_refused_or_left_unknown_name_by_name() {
    let reply = r#"{"results": [{"name": "a", "id": "i-1", "error": null},
        {"name": "c", "error": {"kind": "throttled", "message": "slow\ndown", "retry_after_s": 1.5}}]}"#;
    let retry_after = Some(Duration::from_millis(1500));
    let refusal = Refusal { retry_after, ..Refusal::new(RefusalKind::Throttled, "slow down") };
    let expected = [("a", Ok("i-1".into())), ("c", Err(refusal))];
    let expected = expected.map(|(name, outcome)| Created::new(name.into(), outcome));
    assert_eq!(cloud(reply).create(&batch()).await.unwrap(), expected);
}

#[tokio::test]
async fn a_bad_reply_names_the_verb_and_the_path() {
    let twice = format!(r#"{{"instances": [{INSTANCE}, {INSTANCE}]}}"#);
    let undated = format!(r#"{{"instances": [{}]}}"#, INSTANCE.replace("+01:00", ""));
    let cases = [
        ("list", "", "standard output is empty"),
        ("list", "[[]]", "standard output is not one JSON object"),
        ("list", "{}", "missing field `instances`"),
        ("list", r#"{"instances": null}"#, "instances: invalid type: null"),
        ("list", r#"{"instances": []} {}"#, "trailing characters"),
        ("list", &twice, "instances[1].id: `7` appears twice"),
        ("list", &undated, "instances[0].created: "),
        ("create", r#"{"results": [{"name": "a"}]}"#, "results[0]: expected either `id` or `error`"),
        ("create", r#"{"results": [{"name": "z", "id": "i"}]}"#, "results[0].name: `z` was not asked for"),
        ("create", r#"{"results": [{"name": "a", "id": ""}]}"#, "results[0].id: invalid value"),
        ("create", r#"{"results": [{"name": "a", "error": {"kind": "odd"}}]}"#, "results[0].error.kind: unknown"),
        ("queue", &QUEUE.replace("0.5", "-1"), "jobs[0].cpus: -1 is negative"),
        ("queue", &QUEUE.replace(r#""nodes": 5"#, r#""nodes": 0"#), "jobs[2].nodes: expected 1 to 131072, found 0"),
        ("queue", &QUEUE.replace(r#""count": 6"#, r#""count": 10000001"#), "jobs[2].count: expected 0 to 10000000"),
        ("queue", &QUEUE.replace("none", "a"), "jobs[1].id: `a` appears twice"),
        ("queue", &QUEUE.replace(r#""on""#, r#""at""#), "running[0]: missing field `on`"),
        ("drain", "done", "standard output is not one JSON object"),
    ];
    for (verb, reply, expected) in cases {
        let error = match verb {
            "list" => cloud(reply).list("o").await.err(),
            "create" => cloud(reply).create(&batch()).await.err(),
            "queue" => ExecCluster::new(replying(reply)).queue().await.err(),
            _ => ExecCluster::new(replying(reply)).drain(&[]).await.err(),
        };
        let message = error.map(|error| error.message).unwrap_or_default();
        assert!(message.starts_with(&format!("`sh {verb}` gave a bad reply: {expected}")), "{reply}: {message}");
    }
}

#[test]
fn a_list_past_the_limit_is_refused_unread() {
    let ids = (0..crate::limits::ITEMS + 1).map(|_| unreachable!());
    assert_eq!(fields::distinct("jobs", "id", ids).unwrap_err(), "jobs: more than 2000000 items");
}

#[tokio::test]
async fn a_failure_shows_its_last_line_cut_short_and_without_the_arguments() {
    let script = r#"echo '{"instances": []}'; printf 'first\nbad %s %01000d\n' "${0#*=}" 0 >&2; exit 4"#;
    let error =
        ExecCloud::new(shell(script, "--key=hunter2"), Template::default()).list("o").await.unwrap_err().message;
    assert!(error.starts_with("`sh list` failed (exit status: 4): bad [hidden] 000") && error.len() < 450, "{error}");
}

#[tokio::test]
async fn a_look_up_and_a_forget_send_what_the_protocol_says() {
    let echo = || shell(r#"echo "$1 $(cat)" >&2; exit 1"#, "sh");
    let look_up = ExecCloud::new(echo(), Template::default()).look_up("o", &["i".into()]).await.unwrap_err().message;
    assert!(look_up.ends_with(r#"list {"ids":["i"],"owner":"o","version":1}"#), "{look_up}");
    let forget = ExecCluster::new(echo()).forget(&["n".into()], true).await.unwrap_err().message;
    assert!(forget.ends_with(r#"forget {"lost":true,"names":["n"],"version":1}"#), "{forget}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn a_reply_cut_short_never_reads_as_a_shorter_queue(length in 0..QUEUE.len()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        prop_assert!(runtime.block_on(ExecCluster::new(replying(&QUEUE[..length])).queue()).is_err());
    }
}
