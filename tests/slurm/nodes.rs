//! The driver's changes to nodes, on a real Slurm.

use nodetide_planner::{Name, Resources};
use nodetide_pool::Cluster;
use nodetide_pool::ClusterNodeState::{Drained, Faulty, Held, Open};

use crate::lab::{BEGIN, Lab, STATIC_NODE, UNTIL_GO, block_on};
use crate::support::{assert_has, wait_until};

fn names(list: &[&str]) -> Vec<Name> {
    list.iter().copied().map(Name::from).collect()
}

fn retire(lab: &Lab, list: &[&str]) -> Vec<Name> {
    let driver = lab.driver();
    block_on(driver.drain(&names(list))).unwrap();
    block_on(driver.release(&names(list))).unwrap()
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_joins_closed_as_its_size_and_opens_with_a_weight_by_price() {
    let lab = Lab::start("");
    let (driver, nodes) = (lab.driver(), [lab.boot("dear", "gpu"), lab.boot("cheap", "small")]);
    let dear = lab.node("dear").unwrap();
    assert_eq!((dear.state, dear.free), (Drained, Resources::new(16, 65_536, 4)));
    let features = "AvailableFeatures=nodetide,instancetype=gpu,gputype=t4,x86 ";
    assert_has(&lab.sh("scontrol -o show node dear"), &[features, "Gres=gpu:t4:4", "Partitions=cloud "]);

    block_on(driver.open(&nodes)).unwrap();
    assert_eq!(lab.node("dear").unwrap().state, Open);
    assert_eq!(lab.sh("sinfo -h -N -n cheap,dear -o %N=%w"), "cheap=1002\ndear=20002");
    assert_eq!(lab.sh("srun hostname"), "cheap");
    assert_eq!(lab.sh("srun --gres=gpu:t4:2 printenv CUDA_VISIBLE_DEVICES"), "0,1");

    lab.sh("scontrol reconfigure");
    block_on(driver.open(&[lab.boot("late", "fleeting")])).unwrap();
    assert_eq!(lab.sh("sinfo -h -N -n cheap,late -o %N=%w=%R"), "cheap=1002=cloud\nlate=302=cloud-spot");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_busy_node_that_is_opened_again_keeps_its_job_and_does_not_look_down() {
    let lab = Lab::start("");
    let (driver, node) = (lab.driver(), [lab.boot("n", "small")]);
    block_on(driver.open(&node)).unwrap();
    lab.wait_for_job(&lab.submit("", "sleep 900"), "RUNNING");
    block_on(driver.drain(&names(&["n"]))).unwrap();
    block_on(driver.open(&node)).unwrap();
    let seen = &block_on(driver.nodes()).unwrap()[0];
    assert_eq!((seen.state, seen.jobs, seen.free.cpus()), (Open, 1, 1));
    assert_eq!(lab.sh("srun hostname"), "n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn only_a_node_that_nothing_needs_is_released() {
    // Without counted memory, nothing on a node shows a suspended job.
    let lab = Lab::start("SelectTypeParameters=CR_Core\n");
    let all = ["busy", "suspended", "reserved", "named", "held", "serviced", "idle"];
    all.iter().for_each(|name| lab.boot_open(name, "small"));
    let [_, suspended] = ["-w busy", "-w suspended"].map(|options| lab.submit(options, &format!("{BEGIN}; sleep 900")));
    lab.wait_for_begun(2);
    lab.submit("-w named --hold", "true");
    lab.sh(&format!(
        "scontrol suspend {suspended}
        scontrol create reservation nodes=reserved users=root starttime=now+1day duration=60
        scontrol create reservation nodes=serviced users=root starttime=now+1day duration=60 flags=maint
        scontrol update nodename=held state=drain reason=debugging"
    ));
    for node in ["busy", "suspended"].map(|name| lab.node(name).unwrap()) {
        assert_eq!((node.jobs, node.jobs_have_ended), (1, false));
    }
    assert_eq!(["reserved", "named", "serviced"].map(|name| lab.node(name).unwrap().named), [true, true, false]);
    let reasons = ["reserved", "named", "held"].map(|name| lab.node(name).unwrap().reason.unwrap());
    assert_eq!(reasons, ["reservation root_1 holds it", "job 3 names it", "debugging"]);

    assert_eq!(block_on(lab.driver().release(&names(&["idle"]))).unwrap(), names(&[]), "it is still open");
    assert_eq!(retire(&lab, &all), names(&["serviced", "idle"]));
    assert_eq!(lab.sh("sinfo -h -N -o %N | xargs"), "busy held named reserved suspended");
    assert_eq!(retire(&lab, &["idle"]), names(&["idle"]), "gone already");
    assert_eq!(lab.job(&suspended, "State"), "SUSPENDED");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_in_its_epilog_keeps_its_node_and_the_records_of_those_it_has_left() {
    let lab = Lab::start("");
    lab.sh(r#"printf '#!/bin/sh\nuntil [ -e %s/$SLURMD_NODENAME ]; do /bin/sleep 0.1; done\n' $PWD | install /dev/stdin epilog
        echo Epilog=$PWD/epilog >>$SLURM_CONF; scontrol reconfigure; touch first"#);
    ["first", "second"].iter().for_each(|name| lab.boot_open(name, "small"));
    let job = lab.submit("-N2", "true");
    wait_until("it to leave its first node", || lab.job(&job, "NodeList") == "second");
    let second = lab.node("second").unwrap();
    assert!(second.jobs_have_ended);
    assert_eq!((second.jobs, second.reason.unwrap().as_str()), (1, "job 1 is still completing"));
    assert_eq!(retire(&lab, &["first", "second"]), names(&["first"]));
    lab.control("unplug", &["first"]);
    assert!(block_on(lab.driver().forget(&names(&["first"]), false)).is_err());

    lab.sh("touch second");
    lab.wait_for_job(&job, "COMPLETED");
    block_on(lab.driver().forget(&names(&["first"]), false)).unwrap();
    assert_eq!(retire(&lab, &["second"]), names(&["second"]));
    assert_eq!(lab.sh("sinfo -h -N"), "");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_persons_drain_is_neither_lifted_nor_overwritten() {
    let lab = Lab::start("");
    let (driver, node) = (lab.driver(), lab.boot("n", "small"));
    lab.sh("scontrol update nodename=n state=drain reason=debugging");
    block_on(driver.open(&[node])).unwrap();
    block_on(driver.drain(&names(&["n"]))).unwrap();
    assert_eq!(lab.node("n").unwrap().state, Held);
    assert_eq!(lab.sh("sinfo -h -n n -p cloud -o %E"), "debugging");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_of_slurm_conf_is_never_deleted() {
    let lab = Lab::start(STATIC_NODE);
    lab.boot_static();
    retire(&lab, &["own"]);
    block_on(lab.driver().forget(&names(&["own"]), true)).unwrap();
    lab.sh("scontrol reconfigure");
    assert_eq!(lab.node("own").unwrap().state, Drained);
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_jobs_of_a_lost_instance_can_start_again_at_once() {
    let lab = Lab::start("");
    ["lost", "spared"].iter().for_each(|name| lab.boot_open(name, "m7g.large"));
    let jobs = ["-N2", "-x spared -a 4", "-x lost"].map(|options| lab.submit(options, &format!("{BEGIN}; sleep 900")));
    lab.wait_for_begun(3);
    lab.control("unplug", &["lost"]);

    block_on(lab.driver().forget(&names(&["lost", "never-seen"]), true)).unwrap();
    assert_eq!(lab.node("lost"), None);
    let waiting = block_on(lab.driver().queue()).unwrap().waiting.clone();
    assert_eq!(
        waiting.iter().map(|job| (job.id.as_str(), &job.held)).collect::<Vec<_>>(),
        [("1", &None), ("2_4", &None)]
    );
    lab.boot_open("new", "m7g.large");
    jobs.iter().for_each(|job| lab.wait_for_job(job, "RUNNING"));
    assert_eq!(jobs.map(|job| lab.job(&job, "RestartCnt")), ["1", "1", "0"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_released_node_cannot_come_back_open_when_the_controller_is_killed() {
    let lab = Lab::start("");
    lab.boot_open("n", "small");
    lab.control("halt", &["TERM"]);
    lab.control("revive", &[]);
    assert_eq!(retire(&lab, &["n"]), names(&["n"]));
    lab.control("halt", &["KILL"]);
    assert!(block_on(lab.driver().queue()).is_err(), "no controller is not no jobs");
    lab.control("revive", &[]);
    assert!(!lab.sh("sinfo -h -n n -p cloud -o %T").starts_with("idle"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_whose_job_outlived_a_reconfigure_is_empty_afterwards_and_can_be_released() {
    let lab = Lab::start("");
    lab.boot_open("n", "small");
    lab.submit("", &format!("{BEGIN}; {UNTIL_GO}"));
    lab.wait_for_begun(1);
    lab.sh("scontrol reconfigure; touch go");
    lab.wait_for_empty_queue();
    wait_until("it to be empty", || lab.node("n").unwrap().jobs == 0);

    // 22.05 goes on counting the job, and starts no other there.
    if lab.is_22_05() {
        assert_eq!(lab.node("n").unwrap().state, Faulty);
    } else {
        block_on(lab.driver().drain(&names(&["n"]))).unwrap();
    }
    assert_eq!(block_on(lab.driver().release(&names(&["n"]))).unwrap(), names(&["n"]));
    assert_eq!(lab.node("n"), None);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_reconfigure_that_drops_a_node_from_its_partition_stops_no_buying_and_leaks_no_node() {
    let lab = Lab::start("");
    ["elder", "younger"].iter().for_each(|name| lab.boot_open(name, "small"));
    retire(&lab, &["elder"]);
    lab.sh("scontrol reconfigure");
    lab.submit("-c8", "true");
    let job = block_on(lab.driver().queue()).unwrap().waiting[0].clone();
    assert!(job.held.is_none() && lab.sizes().iter().any(|size| size.fits(&job.shape)), "{job:?}");
    assert_eq!(block_on(lab.driver().check(8)).unwrap(), [""; 0]);

    let younger = lab.node("younger").unwrap();
    if lab.is_22_05() {
        assert_eq!((younger.state, younger.reason.unwrap().as_str()), (Faulty, "Slurm has it in no partition"));
        assert_eq!(block_on(lab.driver().release(&names(&["younger"]))).unwrap(), names(&["younger"]));
        assert_eq!(lab.node("younger"), None);
    } else {
        assert_eq!(younger.state, Open);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn eviction_requeues_what_may_run_again_and_leaves_the_rest_running() {
    let lab = Lab::start("");
    ["going", "staying"].iter().for_each(|name| lab.boot_open(name, "m7g.large"));
    let options = ["-N2", "-x staying -a 1-9%1", "-x staying --no-requeue", "-x going"];
    let [wide, array, fixed, other] = options.map(|options| lab.submit(options, &format!("{BEGIN}; sleep 900")));
    lab.wait_for_begun(4);
    let driver = lab.driver();
    block_on(driver.drain(&names(&["going"]))).unwrap();
    let error = block_on(driver.evict(&names(&["going", "staying"]))).unwrap_err();
    assert_has(&error.message, &["--no-requeue", &fixed]);
    let waiting = block_on(driver.queue()).unwrap().waiting.clone();
    assert_eq!(waiting.iter().find(|job| job.id == wide).unwrap().held, None, "it must not serve Slurm's delay");

    lab.boot_open("new", "m7g.large");
    wait_until("the two to run again", || lab.sh("squeue -h -t running -w new | wc -l") == "2");
    let restarts = [wide, format!("{array}_1"), fixed.clone(), other].map(|job| lab.job(&job, "RestartCnt"));
    assert_eq!(restarts, ["1", "1", "0", "0"]);
    assert_eq!(lab.job(&fixed, "State"), "RUNNING");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_named_a_lost_node_survives_a_reconfigure_and_runs_elsewhere() {
    let lab = Lab::start("");
    lab.boot_open("lost", "small");
    let jobs = [0, 1].map(|_| lab.submit("--exclusive -w lost", &format!("{BEGIN}; {UNTIL_GO}")));
    lab.wait_for_begun(1);
    lab.control("unplug", &["lost"]);
    block_on(lab.driver().forget(&names(&["lost"]), true)).unwrap();
    lab.sh("scontrol reconfigure; touch go");
    assert!(block_on(lab.driver().queue()).unwrap().waiting.iter().all(|job| job.held.is_none()));
    lab.boot_open("new", "small");
    jobs.iter().for_each(|job| lab.wait_for_job(job, "COMPLETED"));
}
