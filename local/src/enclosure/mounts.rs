//! Where the cgroups that this process is in are mounted.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use procfs_core::process::MountInfo;
use procfs_core::{FromBufRead, ProcessCGroup, ProcessCGroups};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnCgroup {
    pub folder: PathBuf,
    /// The controllers of its v1 hierarchy. Empty for cgroup v2.
    pub v1_controllers: Vec<String>,
}

/// Read once, because the daemon may later move itself into a leaf cgroup.
pub static OWN_CGROUPS: LazyLock<Vec<OwnCgroup>> = LazyLock::new(|| {
    let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    locate(&text("/proc/self/cgroup"), &text("/proc/self/mountinfo"))
});

/// In bytes: the tightest limit on our cgroup or one above it.
pub fn own_memory_limit() -> Option<u64> {
    let folders = OWN_CGROUPS.iter().flat_map(|cgroup| cgroup.folder.ancestors());
    let files = folders.flat_map(|folder| ["memory.max", "memory.limit_in_bytes"].map(|file| folder.join(file)));
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// Takes the text of `/proc/self/cgroup` and of `/proc/self/mountinfo`.
fn locate(memberships: &str, mountinfo: &str) -> Vec<OwnCgroup> {
    // Newest first, because a later mount at the same point hides an earlier one.
    let mounts: Vec<MountInfo> = mountinfo.lines().rev().filter_map(|line| MountInfo::from_line(line).ok()).collect();
    let locate_one = |cgroup: ProcessCGroup| {
        let folder = mounts.iter().find_map(|mount| folder_in(mount, &cgroup))?;
        Some(OwnCgroup { folder, v1_controllers: cgroup.controllers })
    };
    ProcessCGroups::from_buf_read(memberships.as_bytes()).into_iter().flatten().filter_map(locate_one).collect()
}

fn folder_in(mount: &MountInfo, cgroup: &ProcessCGroup) -> Option<PathBuf> {
    let is_its_hierarchy = match cgroup.controllers.first() {
        None => mount.fs_type == "cgroup2",
        Some(controller) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
    };
    let below = Path::new(&cgroup.pathname).strip_prefix(&mount.root).ok()?;
    // A path with `..` lies outside our cgroup namespace.
    let is_reachable = below.components().all(|part| matches!(part, Component::Normal(_)));
    (is_its_hierarchy && is_reachable).then(|| mount.mount_point.join(below))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MOUNTS: &str = "\
        22 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
        30 22 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n\
        31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
        32 22 0:28 /docker/ab /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

    #[test]
    fn a_container_sees_its_own_cgroup_at_the_mount_point() {
        let found = locate("3:cpu,cpuacct:/docker/ab\n2:memory:/\n0::/user.slice/a:b.scope\n", MOUNTS);
        let folders: Vec<&Path> = found.iter().map(|own| own.folder.as_path()).collect();
        assert_eq!(folders, ["/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/unified/user.slice/a:b.scope"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_membership_leads_out_of_its_mount(line in "[0-3]:(cpu|cpuset|):(/(\\.\\.|docker|ab|[ -~]{0,4})){0,4}") {
            for own in locate(&line, MOUNTS) {
                prop_assert!(own.folder.starts_with("/sys/fs/cgroup"));
                prop_assert!(own.folder.components().all(|part| part != Component::ParentDir));
            }
        }
    }
}
