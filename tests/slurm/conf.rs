//! `slurm-conf`, and what `check --connect` finds.

use std::process::Command;

use nodetide_pool::Cluster;

use crate::lab::{Folder, Lab, SETTINGS, block_on, source};
use crate::support::{assert_has, fails, nodetide, succeeds, wait_until};

#[test]
fn each_size_gets_as_many_placeholders_as_the_caps_allow() {
    let folder = Folder::new();
    folder.edit_config("max_total_price = 20.0", "max_total_price = 5.0");
    let lines = succeeds(&mut folder.nodetide(&["slurm-conf", "--partition", "burst", "--widest-job", "6"]));
    let gpu = "NodeName=nodetide-future2-[1-2] State=FUTURE CPUs=16 Sockets=1 CoresPerSocket=16 ThreadsPerCore=1 \
               RealMemory=65536 TmpDisk=0 Gres=gpu:t4:4 Feature=nodetide,instancetype=gpu,gputype=t4,x86\n";
    let partitions = [
        "PartitionName=burst Nodes=nodetide MaxNodes=6\n",
        "PartitionName=burst-spot Nodes=nodetide-spot MaxNodes=6\n",
    ];
    assert_has(&lines, &["future0-[1-6] ", "future1-[1-5] ", gpu, partitions[0], partitions[1], "MaxNodeCount=1051\n"]);
}

#[test]
fn what_slurm_could_not_read_is_refused() {
    let folder = Folder::new();
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf", "--partition", "a\nEpilog=x"])), &[r#""a\nEpilog=x""#]);
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf", "--other-nodes", "70000"])), &["--widest-job"]);
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf", "--set", "MaxTime=1\nEpilog=x"])), &["KEY=VALUE"]);
    folder.edit_config(r#"["arm"]"#, r#"["a:b"]"#);
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf"])), &["a:b"]);
}

#[test]
fn a_copy_of_the_example_config_has_its_lines() {
    let folder = Folder::new();
    succeeds(Command::new("cp").args(["config/slurm.toml", "config/slurm-boot.sh"].map(source)).arg(&*folder));
    let lines = succeeds(nodetide(&folder).args(["slurm-conf", "--config", "slurm.toml"]));
    assert_has(&lines, &["State=FUTURE", "PartitionName=cloud "]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn slurm_takes_the_jobs_that_some_size_could_run_and_no_others() {
    let lab = Lab::start("EnforcePartLimits=ALL\n");
    succeeds(&mut lab.nodetide(&["check", "--connect"]));
    let is_taken = |options| lab.sh(&format!("sbatch {options} --wrap true >&2 && echo yes || true")) == "yes";
    for options in ["-N8", "-c16 --mem=64G --gres=gpu:t4:4", "--tmp=100G -C arm", "-p cloud-spot"] {
        assert!(is_taken(options), "{options}");
    }
    for options in ["-N9", "-c17", "--mem=65G", "--gres=gpu:1 -C arm", "-C sparc", "-p cloud-spot -c3"] {
        assert!(!is_taken(options), "{options}");
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn each_setting_that_would_stop_us_is_named_with_its_fix() {
    let conf = "SelectType=select/linear
        SuspendProgram=/bin/true
        ResumeProgram=/bin/true
        SuspendTime=600
        NodeName=own NodeAddr=10.77.0.3
        NodeName=stand-in State=FUTURE CPUs=2 RealMemory=4096 Feature=x86
        PartitionName=campus Nodes=own\n";
    let lab = Lab::start_with(Folder::new(), conf);
    let output = lab.nodetide(&["check", "--connect"]).output().unwrap();
    assert!(!output.status.success());
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let sizes = ["no State=FUTURE node stands for m7g.large, gpu,", "no PartitionName takes in new nodes of small,"];
    assert_has(&said, &["SelectType=select/cons_tres", "add gpu to GresTypes", "SuspendExcParts", "MaxNodeCount=10"]);
    assert_has(&said, &sizes);
    assert_eq!(said.contains("TreeWidth=65533"), lab.is_22_05());
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_partition_that_would_put_any_job_on_spot_nodes_is_named() {
    let lab = Lab::start("PartitionName=everything Nodes=ALL\n");
    let findings = block_on(lab.driver().check(8)).unwrap();
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_has(&findings[0], &["PartitionName=everything mixes spot nodes (fleeting)"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_user_who_may_not_change_nodes_is_told() {
    let folder = Folder::new();
    folder.edit_config("bin_dir = \"bin\"", "");
    let ours = succeeds(&mut folder.nodetide(&["slurm-conf"]));
    let lab = Lab::start_with(folder, &[SETTINGS, &ours].concat());
    succeeds(Command::new("cp").arg(env!("CARGO_BIN_EXE_nodetide")).arg(lab.join("work")));
    let said = lab.sh("setpriv --reuid 65534 ./nodetide check --connect --config ../nodetide.toml 2>&1 || true");
    assert_has(&said, &["user 65534 may not change nodes"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_required_lines_leave_an_existing_cluster_as_it_was() {
    let existing = "SelectType=select/cons_tres
        SelectTypeParameters=CR_Core
        NodeName=own NodeAddr=10.77.0.3 CPUs=2 RealMemory=3000
        PartitionName=campus Nodes=own Default=YES\n";
    let lab = Lab::start_with(Folder::new(), existing);
    lab.boot_static();
    lab.wait_for_job(&lab.submit("-c2", crate::lab::UNTIL_GO), "RUNNING");
    let waiting = lab.submit("-c2", "true");
    let plan = succeeds(&mut lab.nodetide(&["plan"]));
    assert!(plan.contains("it waits for the cluster's own nodes") && !plan.contains("small"), "{plan}");

    let ours = succeeds(&mut lab.nodetide(&["slurm-conf", "--set", "DefMemPerCPU=2000"]));
    lab.sh(&format!("echo 'TreeWidth=65533\nGresTypes=gpu\n{ours}' >>$SLURM_CONF"));
    lab.control("halt", &["TERM"]);
    lab.control("revive", &[]);
    succeeds(&mut lab.nodetide(&["check", "--connect"]));
    let _daemon = lab.daemon(&[]);
    lab.wait_for_job(&lab.submit("-p cloud", "true"), "COMPLETED");
    lab.sh("touch go");
    for job in [waiting, lab.submit("-c2", "true")] {
        lab.wait_for_job(&job, "COMPLETED");
    }
    assert_eq!(lab.bought(), ["small"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_site_can_keep_its_tree_topology() {
    let folder = Folder::new();
    std::fs::write(folder.join("topology.conf"), "SwitchName=rack Nodes=own\n").unwrap();
    let lab = Lab::start_in(folder, &[crate::lab::STATIC_NODE, "TopologyPlugin=topology/tree\n"].concat());
    assert_has(&block_on(lab.driver().check(8)).unwrap().concat(), &["add TopoOptional to TopologyParam"]);

    lab.sh("echo TopologyParam=TopoOptional >>$SLURM_CONF");
    lab.control("halt", &["TERM"]);
    lab.control("revive", &[]);
    assert_eq!(block_on(lab.driver().check(8)).unwrap(), [""; 0]);
    lab.boot_static();
    let _daemon = lab.daemon(&[]);
    let jobs = ["-N2", "-p campus --switches=1"].map(|options| lab.submit(options, "srun hostname"));
    wait_until("both jobs", || jobs.iter().all(|job| lab.job(job, "State") == "COMPLETED"));
}
