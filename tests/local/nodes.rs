//! The drivers by themselves: nodes that run a command, and a node that is destroyed under its job.

use std::fs;
use std::path::Path;

use nodetide::service::block_on;
use nodetide_local::{Access, JobEvent, JobSpec, LocalCloud, LocalCloudSettings, LocalQueue, OsText};
use nodetide_planner::{Money, Resources, Size};
use nodetide_pool::{Batch, Cloud, Cluster, InstanceRef, InstanceState, Opening, RefusalKind};

use crate::pool::{is_locked, on_every_kind_of_node};
use crate::support::{assert_has, wait_until};

fn cloud(state: &Path, isolation: &str, command: &[&str]) -> LocalCloud {
    let settings = serde_json::json!({ "isolation": isolation, "command": command });
    let settings: LocalCloudSettings = serde_json::from_value(settings).unwrap();
    LocalCloud::new("here", settings, state, Access::Owner).unwrap()
}

fn batch(name: &str) -> Batch {
    let size = Size { name: "two".into(), capacity: Resources::new(2, 500, 0), ..Size::default() };
    Batch {
        owner: "my-lab".into(),
        id: "b".into(),
        size,
        tags: Default::default(),
        names: vec![name.into()],
        zone: None,
        together: false,
    }
}

async fn destroy(cloud: &LocalCloud, name: &str) -> anyhow::Result<()> {
    Ok(cloud.destroy(&[InstanceRef { id: name.into(), name: name.into() }]).await?)
}

fn wait_for_text(file: &Path, text: &str) {
    wait_until(text, || fs::read_to_string(file).is_ok_and(|found| found == text));
}

on_every_kind_of_node!(a_node_with_a_command_outlives_the_daemon_and_its_state_until_it_is_destroyed);
fn a_node_with_a_command_outlives_the_daemon_and_its_state_until_it_is_destroyed(isolation: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (state, said) = (folder.path().join("state"), folder.path().join("said"));
    let script = r#"exec 9>>"$0"; flock 9; setsid sleep 120 & echo {{name}} {{cpus}} {{memory_mib}} >&9"#;
    let open = || cloud(&state, isolation, &["sh", "-c", script, said.to_str().unwrap()]);
    let is_alive = || is_locked(&said);
    block_on(async {
        let first = open();
        for _ in 0..2 {
            assert_eq!(first.create(&batch("my-lab-b-0")).await?[0].outcome, Ok("my-lab-b-0".into()));
        }
        wait_for_text(&said, "my-lab-b-0 2 500\n");
        first.close();
        assert_eq!(open().list("my-lab").await?, first.list("my-lab").await?);

        fs::remove_dir_all(&state)?;
        let last = open();
        let found = last.list("my-lab").await?.remove(0);
        assert_eq!((&*found.owner, &*found.size, found.state), ("my-lab", "two", InstanceState::Running));
        assert!(is_alive());
        destroy(&last, &found.id).await?;
        assert!(!is_alive() && last.look_up("my-lab", &[found.id]).await?.is_empty());
        destroy(&last, "my-lab-b-0").await
    })
    .unwrap();
}

#[test]
fn a_command_that_cannot_start_is_refused_and_one_that_exits_shows_as_stopped() {
    let state = tempfile::tempdir().unwrap();
    let absent = cloud(state.path(), "auto", &["no-such-slurmd"]);
    let refusal =
        block_on(async { Ok(absent.create(&batch("my-lab-b-0")).await?.remove(0).outcome) }).unwrap().unwrap_err();
    assert_eq!(refusal.kind, RefusalKind::Invalid);
    assert_has(&refusal.message, &["my-lab-b-0", "no-such-slurmd", "No such file"]);

    let brief = cloud(state.path(), "auto", &["false"]);
    block_on(async { Ok(brief.create(&batch("my-lab-b-1")).await?) }).unwrap();
    let states = || block_on(async { Ok(brief.list("my-lab").await?) }).unwrap().into_iter().map(|node| node.state);
    wait_until("the node to stop", || states().eq([InstanceState::Stopped]));
    block_on(destroy(&brief, "my-lab-b-1")).unwrap();
}

on_every_kind_of_node!(a_job_whose_node_is_destroyed_runs_again_on_another);
fn a_job_whose_node_is_destroyed_runs_again_on_another(isolation: &str) {
    let folder = tempfile::tempdir().unwrap();
    let cloud = cloud(folder.path(), isolation, &[]);
    let queue = LocalQueue::new(Default::default(), folder.path(), vec![cloud.clone()], Access::Owner).unwrap();
    let script = "echo $NODETIDE_NODE >> said; [ $NODETIDE_NODE = my-lab-b-1 ] || sleep 120";
    let command = ["/bin/sh", "-c", script].map(|word| OsText::Text(word.into())).into();
    let spec = JobSpec { command, folder: folder.path().as_os_str().to_owned().into(), ..JobSpec::default() };
    let boot = async |name: &str| {
        cloud.create(&batch(name)).await?;
        while !queue.nodes().await?.iter().any(|node| node.name == name) {
            tokio::task::yield_now().await;
        }
        anyhow::Ok(queue.open(&[Opening { name: name.into(), instance: name.into(), price: Money::ZERO }]).await?)
    };
    block_on(async {
        let mut follower = queue.follow(queue.submit(spec).await?, false).await?;
        boot("my-lab-b-0").await?;
        wait_for_text(&folder.path().join("said"), "my-lab-b-0\n");
        destroy(&cloud, "my-lab-b-0").await?;
        boot("my-lab-b-1").await?;
        loop {
            match follower.read().await?.as_slice() {
                [] => follower.changed().await,
                events => break assert_eq!(events, [JobEvent::Finished { exit_code: 0 }]),
            }
        }
        destroy(&cloud, "my-lab-b-1").await
    })
    .unwrap();
}
