//! deploy/slurm/boot.sh on machines as clouds really supply them. Slurm checks each node's hardware as it joins.

use std::process::Command;

use nodetide_pool::ClusterNodeState::{Faulty, Held, Open};
use nodetide_pool::{Cluster, Opening};

use crate::lab::{Folder, Lab, block_on};
use crate::support::{assert_has, succeeds, wait_until};

/// A loop device on a sparse file in the lab's folder.
struct Disk(String);

impl Disk {
    fn new(lab: &Lab, name: &str, mib: u64) -> Self {
        std::fs::File::create(lab.join(name)).unwrap().set_len(mib << 20).unwrap();
        Self(succeeds(Command::new("losetup").args(["--find", "--show"]).arg(lab.join(name))).trim().to_owned())
    }

    /// The command that makes it appear on a machine.
    fn attach_as(&self, name: &str) -> String {
        let numbers = succeeds(Command::new("stat").args(["-c", "0x%t 0x%T", &self.0]));
        format!("mknod /dev/{name} b {}\n", numbers.trim())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("losetup").args(["--detach", &self.0]).status().ok();
    }
}

/// The size `m7g.large` has 512 MiB of scratch, at `/var/lib/scratch`.
fn lab_with_scratch() -> Lab {
    let folder = Folder::new();
    folder.edit_config("100GiB", "512MiB");
    Lab::start_in(folder, "TmpFS=/var/lib/scratch\n")
}

fn reboot(lab: &Lab, node: &str) {
    let boot_time = || lab.sh(&format!("scontrol show node {node} | grep -o 'BootTime=[^ ]*'"));
    let before = boot_time();
    lab.sh(&format!("scontrol reboot asap nextstate=resume {node}"));
    wait_until("the node to be back", || boot_time() != before && lab.node(node).unwrap().state == Open);
}

#[test]
#[ignore = "needs root and Slurm"]
fn scratch_is_a_blank_disk_with_all_its_room_and_outlasts_a_reboot() {
    let lab = lab_with_scratch();
    let [system, scratch, spare] =
        [("system", 512), ("scratch", 512), ("spare", 100)].map(|it| Disk::new(&lab, it.0, it.1));
    succeeds(Command::new("mkfs.ext4").args(["-q", "-L", "system", &system.0]));
    lab.set_hardware(&[system.attach_as("nvme0n1"), spare.attach_as("nvme1n1"), scratch.attach_as("nvme2n1")].concat());
    lab.boot_open("n", "m7g.large");
    assert_eq!(lab.node("n").unwrap().allocatable.unwrap().scratch_mib, 512);
    let script = "cd /var/lib/scratch; stat -c %a .; findmnt -no SOURCE .; echo >>runs; wc -l <runs; hostname";
    assert_eq!(lab.sh(&format!("srun --tmp=512 sh -c '{script}' | xargs")), "1777 /dev/nvme2n1 1 n");
    assert_has(&succeeds(Command::new("blkid").args(["-p", &system.0])), &["LABEL=\"system\""]);

    reboot(&lab, "n");
    assert_eq!(lab.sh(&format!("srun --tmp=512 sh -c '{script}' | xargs")), "1777 /dev/nvme2n1 2 n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn local_disks_that_are_too_small_alone_are_striped_and_declared_as_found() {
    let lab = lab_with_scratch();
    let [first, second, array] =
        [("first", 256), ("second", 256), ("array", 508)].map(|it| Disk::new(&lab, it.0, it.1));
    lab.set_hardware(&[first.attach_as("nvme1n1"), second.attach_as("nvme2n1")].concat());
    // A real array would belong to the host's kernel.
    lab.install("image/mdadm", &format!("echo \"$*\" >{}/mdadm.log\n{}", lab.display(), array.attach_as("md0")));
    lab.boot_open("n", "m7g.large");
    assert_eq!(lab.read("mdadm.log"), "--create /dev/md0 --run --level=0 --raid-devices=2 /dev/nvme1n1 /dev/nvme2n1\n");
    assert_eq!(lab.node("n").unwrap().allocatable.unwrap().scratch_mib, 508);
    assert_eq!(lab.sh("srun --tmp=500 findmnt -no SOURCE /var/lib/scratch"), "/dev/md0");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_machine_with_less_memory_two_sockets_and_late_gpus_serves_as_its_size() {
    let lab = Lab::start("");
    lab.set_hardware(
        "topology='pack:2 core:4 pu:2' memory_mib=60000 gpus=0; echo AutoDetect=nvml >/etc/slurm/gres.conf",
    );
    lab.install("image/nvidia-smi", "mkdir /run/tried && exit 9\nfor i in 0 1 2 3; do mknod /dev/nvidia$i c 1 3; done");
    lab.boot_open("n", "gpu");
    let node = lab.node("n").unwrap();
    let found = node.allocatable.unwrap();
    assert_eq!((node.state, found.cpus(), found.gpus), (Open, 16, 4));
    assert!((59_900..=60_000).contains(&found.memory_mib), "{found}");
    assert_eq!(lab.sh("srun --gres=gpu:t4:4 printenv CUDA_VISIBLE_DEVICES"), "0,1,2,3");
    // Each vCPU takes a job of its own, as the planner expects.
    lab.submit("-a 1-16", "sleep 900");
    wait_until("all tasks to run", || lab.sh("squeue -h -t running | wc -l") == "16");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_that_declares_more_than_it_has_is_faulty_in_slurms_words() {
    let lab = Lab::start("");
    lab.overstate_memory();
    let opening = lab.boot("n", "m7g.large");
    block_on(lab.driver().open(&[opening])).unwrap();
    let node = lab.node("n").unwrap();
    assert_eq!(node.state, Faulty);
    assert_has(&node.reason.unwrap(), &[lab.words_for_low_memory()]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_whose_health_check_fails_never_joins() {
    let lab = Lab::start("");
    lab.install("image/nodetide-health-check", "[ $(hostname) = well ]");
    lab.boot("well", "small");
    lab.sh("sed s/well/ill/ ../well.sh >../ill.sh; ../lab.sh boot .. ill $PWD/../ill.sh");
    wait_until("its boot to fail", || lab.sh("pgrep -fc '_machine.* [i]ll' || true") == "0");
    assert_eq!(lab.node("ill"), None);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_that_does_not_return_from_a_reboot_is_faulty_and_can_be_released() {
    let lab = Lab::start("ResumeTimeout=10\n");
    lab.install("image/nodetide-health-check", "mkdir /var/lib/first-boot");
    let Opening { name, .. } = lab.boot("n", "small");
    lab.sh("scontrol update nodename=n state=idle; scontrol reboot asap nextstate=resume reason='new kernel' n");
    assert_eq!(lab.node("n").unwrap().state, Held);
    wait_until("the reboot to time out", || lab.node("n").unwrap().state == Faulty);
    assert_has(&lab.node("n").unwrap().reason.unwrap(), &["new kernel", "reboot timed out"]);
    assert_eq!(block_on(lab.driver().release(&[name])).unwrap(), ["n"]);
}

#[test]
#[ignore = "needs root, Slurm and MPICH"]
fn the_nodes_of_a_job_know_each_others_names_and_the_sites_prolog_still_runs() {
    let lab = Lab::start("");
    let prolog = lab.install("prolog", &format!("echo $SLURMD_NODENAME >>{}/prolog.log", lab.display()));
    lab.configure(&format!("Prolog={prolog}"));
    lab.boot_open("old", "small");
    assert_eq!(lab.sh("srun getent hosts old | cut -d' ' -f1"), "10.77.0.3");
    assert_eq!(lab.read("prolog.log"), "old\n");

    lab.boot_open("new", "small");
    assert_eq!(lab.sh("srun -N2 getent hosts old new | sort -u | xargs"), "10.77.0.3 old 10.77.0.4 new");
    lab.boot_open("third", "small");
    lab.wait_for_job(&lab.submit("-N3 -o ranks", "mpirun.mpich hostname"), "COMPLETED");
    assert_eq!(lab.sh("sort ranks | xargs"), "new old third");
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_image_without_systemd_joins_too() {
    let lab = Lab::start("");
    lab.set_hardware("rm -r /run/systemd");
    lab.boot_open("n", "small");
    assert_eq!(lab.sh("srun getent hosts n | xargs"), "10.77.0.3 n");
}
