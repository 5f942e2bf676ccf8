//! `slurm-conf`, and what `check --connect` finds.

use std::process::Command;

use crate::lab::{Folder, Lab, SETTINGS, block_on, source};
use crate::support::{assert_has, fails, nodetide, succeeds};

#[test]
fn each_size_gets_as_many_placeholders_as_the_caps_allow() {
    let folder = Folder::new();
    folder.edit_config("max_total_price = 20.0", "max_total_price = 5.0");
    let lines = succeeds(&mut folder.nodetide(&["slurm-conf", "--partition", "burst", "--widest-job", "6"]));
    let gpu = "NodeName=nodetide-future2-[1-2] State=FUTURE CPUs=16 Sockets=1 CoresPerSocket=16 ThreadsPerCore=1 \
               RealMemory=65536 TmpDisk=0 Gres=gpu:t4:4 Feature=nodetide,instancetype=gpu,gputype=t4,x86\n";
    let partitions = ["PartitionName=burst Nodes=nodetide\n", "PartitionName=burst-spot Nodes=nodetide-spot\n"];
    assert_has(&lines, &["future0-[1-6] ", "future1-[1-5] ", gpu, partitions[0], partitions[1], "MaxNodeCount=1051\n"]);
}

#[test]
fn what_slurm_could_not_read_is_refused() {
    let folder = Folder::new();
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf", "--partition", "a\nEpilog=x"])), &[r#""a\nEpilog=x""#]);
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf", "--other-nodes", "70000"])), &["--widest-job"]);
    folder.edit_config(r#"["arm"]"#, r#"["a:b"]"#);
    assert_has(&fails(&mut folder.nodetide(&["slurm-conf"])), &["a:b"]);
}

#[test]
fn the_example_config_has_its_lines() {
    let lines = succeeds(nodetide(&Folder::new()).args(["slurm-conf", "--config"]).arg(source("config/slurm.toml")));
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
    for options in ["-N25", "-c17", "--mem=65G", "--gres=gpu:1 -C arm", "-C sparc", "-p cloud-spot -c3"] {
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
    assert_eq!(said.contains("TreeWidth=65533"), lab.sh("scontrol --version").contains(" 22.05"));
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
