//! What the driver makes of each way to ask for resources: on a real Slurm, and on recordings of two versions.

use std::fmt::Write;
use std::fs;

use nodetide_planner::{Job, Resources};
use nodetide_pool::{Cluster, ClusterNodeState};

use crate::lab::{ACCOUNTING, BEGIN, Folder, Lab, STATIC_NODE, block_on, record, source};
use crate::support::wait_until;

const REQUESTS: &str = include_str!("requests.txt");
const LIMITS: &str = include_str!("limits.txt");

const PARTITIONS: &str = "
Licenses=matlab:3
NodeSet=t4 Feature=gputype=t4
PartitionName=gpus Nodes=t4 DefCpuPerGPU=4 DefMemPerGPU=1000
PartitionName=closed Nodes=nodetide State=DOWN
PartitionName=brief Nodes=nodetide MaxTime=10 MaxNodes=2 Hidden=YES
";

const ACCOUNTS: &str = "
add qos two-each MaxJobsPU=2
add qos tiny MaxTRESPerJob=cpu=2 MaxWall=60
add qos few-gpus GrpTRES=gres/gpu=3
add qos generous GrpTRES=cpu=100
add qos spent GrpTRESMins=cpu=0
add qos of-partition GrpJobs=3
add account department GrpTRES=cpu=12
add account team parent=department
add account lone
add user root account=team
add user root account=lone MaxJobs=2
modify user root set qos=normal,two-each,tiny,few-gpus,generous,spent
";

fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().filter_map(|line| line.split_once(" => "))
}

fn submit(lab: &Lab, table: &str) {
    lab.sh(&cases(table).map(|(options, _)| ["sbatch ", options, " --wrap true\n"].concat()).collect::<String>());
}

fn describe(parts: &[Job]) -> String {
    if let Some(why) = &parts[0].held {
        return format!("held: {why}");
    }
    let part = |Job { shape, limit, .. }: &Job| {
        let mut text = format!("{} x {}", shape.nodes, shape.need);
        shape.constraint.iter().for_each(|constraint| write!(text, "; if {constraint}").unwrap());
        text += if shape.exclusive { "; alone" } else { "" };
        text += if shape.spot { "; spot" } else { "" };
        limit.iter().for_each(|limit| write!(text, "; for {} s", limit.as_secs()).unwrap());
        text
    };
    let copies = if parts[0].count > 1 { format!("{} of ", parts[0].count) } else { String::new() };
    copies + &parts.iter().map(part).collect::<Vec<_>>().join(" + ")
}

#[track_caller]
fn assert_waiting(folder: &Folder, table: &str) {
    let mut waiting = block_on(folder.driver().queue()).unwrap().waiting.clone();
    waiting.sort_by_key(|job| job.id.parse::<u32>().unwrap());
    let found: Vec<_> = waiting.chunk_by(|left, right| left.id == right.id).map(describe).collect();
    let wrong = cases(table).zip(&found).filter(|((_, expected), found)| expected != found);
    let wrong: Vec<_> = wrong.map(|((options, _), found)| format!("{options} => {found}")).collect();
    assert!(wrong.is_empty(), "the driver made this of them:\n{}", wrong.join("\n"));
    assert_eq!(found.len(), cases(table).count());
}

#[track_caller]
fn assert_limits_scene(folder: &Folder) {
    assert_waiting(folder, LIMITS);
    let driver = folder.driver();
    let queue = block_on(driver.queue()).unwrap();
    let [running] = &queue.running[..] else { panic!("{:?}", queue.running) };
    assert_eq!(describe(std::slice::from_ref(&running.job)), "1 x 4 CPUs, 400 MiB, 1 GPU; for 1800 s");
    assert_eq!((running.on[0].as_str(), running.job.group.as_deref()), ("n1", Some("root")));

    let nodes = block_on(driver.nodes()).unwrap();
    let [ours, own] = ["n1", "own"].map(|name| nodes.iter().find(|node| node.name == name).unwrap());
    assert_eq!(nodes.len(), 2);
    assert_eq!((ours.state, ours.jobs, ours.named), (ClusterNodeState::Drained, 1, true));
    assert_eq!(ours.free, Resources::new(12, 65_136, 3));
    assert_eq!((own.state, own.jobs), (ClusterNodeState::Held, 0));
    assert!(own.features.as_ref().unwrap().contains(&"partition=campus".into()));
}

#[test]
#[ignore = "needs root and Slurm"]
fn every_form_of_request_is_understood() {
    let lab = Lab::start(PARTITIONS);
    submit(&lab, REQUESTS);
    assert_waiting(&lab, REQUESTS);
    record(&lab, "requests");
}

#[test]
#[ignore = "needs root, Slurm and MariaDB"]
fn limits_are_known_before_slurm_names_them() {
    let lab = Lab::start(&[ACCOUNTING, STATIC_NODE, "PartitionName=capped Nodes=own,nodetide\n"].concat());
    // A running controller of 22.05 can crash on such changes.
    lab.control("halt", &["TERM"]);
    lab.sh(&ACCOUNTS.trim().lines().map(|line| ["sacctmgr -i ", line, "\n"].concat()).collect::<String>());
    lab.control("revive", &[]);
    lab.boot_static();
    lab.boot_open("n1", "gpu");
    lab.wait_for_job(&lab.submit("-p both -w n1 -A team -q two-each -c4 -G1 -t 30", "sleep 900"), "RUNNING");
    block_on(lab.driver().drain(&["n1".into()])).unwrap();
    lab.sh("scontrol update partitionname=capped qos=of-partition
        scontrol create reservation reservationname=course nodes=own users=root starttime=now duration=60
        scontrol update nodename=own state=drain reason='new fan'");
    submit(&lab, LIMITS);
    assert_limits_scene(&lab);
    record(&lab, "limits");
}

#[test]
fn recordings_of_each_version_are_understood() {
    let versions: Vec<_> = fs::read_dir(source("tests/slurm/recorded")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(versions.len() >= 2);
    for version in versions {
        let [requests, limits] = ["requests", "limits"].map(|scene| {
            let folder = Folder::new();
            std::os::unix::fs::symlink(version.join(scene), folder.join("recorded")).unwrap();
            folder
        });
        assert_waiting(&requests, REQUESTS);
        assert_limits_scene(&limits);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_array_whose_waiting_tasks_differ_is_read_task_by_task() {
    let lab = Lab::start("");
    // With a new driver each time, as after a restart.
    let wanted = || {
        let queue = block_on(lab.driver().queue()).unwrap();
        let free = queue.waiting.iter().filter(|job| job.held.is_none());
        free.map(|job| format!("{} x {}", job.count, job.id)).collect::<Vec<_>>()
    };
    lab.submit("--hold -a 1-20", "true");
    lab.sh("scontrol release 1_20");
    assert_eq!(wanted(), ["1 x 1_20"]);
    lab.sh("scontrol release 1; scontrol hold 1_[1-3]");
    assert_eq!(wanted(), ["16 x 1", "1 x 1_20"]);
    lab.sh("scancel 1");

    lab.boot_open("n", "small");
    let array = lab.submit("-a 1-20%3", &format!("{BEGIN}; sleep 900"));
    lab.wait_for_begun(2);
    lab.sh(&format!("scontrol update nodename=n state=drain reason=full; scontrol requeue {array}_1"));
    wait_until("the task to wait", || lab.job(&format!("{array}_1"), "State") == "PENDING");
    assert_eq!(wanted(), [format!("2 x {array}")]);

    // Now no record is left that shows the throttle.
    lab.sh(&format!("for task in $(seq 3 20); do scontrol update jobid={array}_$task nice=1; done"));
    assert_eq!(wanted().len(), 2);
}

#[test]
#[ignore = "needs root and Slurm"]
fn each_form_of_request_keeps_its_class_when_it_starts() {
    let lab = Lab::start("");
    let forms =
        ["--exclusive -c2 -A vision", "-c2 --mem-per-cpu=1G", "-c3 --mem=1G -t 5", "-N2 -n4", "-G1 --cpus-per-gpu=2"];
    for options in forms {
        lab.submit(options, "sleep 900");
    }
    let driver = lab.driver();
    let class = |job: &Job| (job.id.clone(), job.shape.need, job.shape.nodes, job.limit, job.account.clone());
    let waiting: Vec<_> = block_on(driver.queue()).unwrap().waiting.iter().map(class).collect();
    assert_eq!(waiting[0].4.as_deref(), Some("vision"));
    let nodes = [("a", "gpu"), ("b", "small"), ("c", "m7g.large"), ("d", "m7g.large")];
    block_on(driver.open(&nodes.map(|(name, size)| lab.boot(name, size)))).unwrap();
    wait_until("all to run", || lab.sh("squeue -h -t pending").is_empty());
    let running: Vec<_> = block_on(driver.queue()).unwrap().running.iter().map(|it| class(&it.job)).collect();
    assert_eq!(running, waiting);
}
