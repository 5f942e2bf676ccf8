//! The config's partitions as Slurm's.

use crate::lab::{Folder, Lab};
use crate::support::{assert_has, succeeds, wait_for_output};

/// `debug` shares its one size with `cpu`.
pub fn divided() -> Folder {
    let folder = Folder::new();
    let partitions = r#"partition = [
        { name = "cpu", sizes = ["small", "fleeting"] },
        { name = "gpu", sizes = ["gpu"], max_nodes = 2 },
        { name = "debug", sizes = ["small"], max_nodes = 1 },
    ]"#;
    folder.edit_config("[limits]", &format!("{partitions}\n[limits]"));
    folder
}

#[test]
fn each_partition_is_a_slurm_partition_with_its_own_widest_job() {
    let lines = succeeds(&mut divided().nodetide(&["slurm-conf", "--default"]));
    assert_has(
        &lines,
        &[
            "PartitionName=cpu Nodes=nodetide.cpu MaxNodes=8 Default=YES\n",
            "PartitionName=cpu-spot Nodes=nodetide.cpu.spot MaxNodes=8\n",
            "PartitionName=gpu Nodes=nodetide.gpu MaxNodes=2\n",
            "Feature=nodetide,instancetype=small,x86,partition=debug,nodetide.debug\n",
        ],
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn jobs_get_nodes_in_their_partitions_and_a_full_one_holds_up_no_other() {
    let lab = Lab::start_in(divided(), "");
    succeeds(&mut lab.nodetide(&["check", "--connect"]));
    let options = ["-p debug -c2", "-p debug -c2", "-p gpu --gres=gpu:1", "-p gpu,cpu -c2"];
    let jobs = options.map(|options| lab.submit(&format!("{options} --mem=100"), "sleep 600"));
    let daemon = lab.daemon(&[]);
    [0, 2].into_iter().for_each(|job| lab.wait_for_job(&jobs[job], "RUNNING"));
    lab.wait_for_job(&jobs[3], "RUNNING");
    let partitions = &daemon.status()["partitions"];
    assert_eq!([&partitions[1]["nodes"], &partitions[2]["nodes"]], [1, 1]);
    wait_for_output(&mut lab.nodetide(&["explain", &jobs[1]]), &["max_nodes = 1 of partition debug"]);
}
