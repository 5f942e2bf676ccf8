//! A fuzz target for /proc/self/cgroup and /proc/self/mountinfo.

use super::locate;
use crate::fuzz::fuzz;

#[test]
fn cgroups() {
    let example =
        "3:cpu,cpuacct:/a/b\n0::/c\n\n30 22 0:26 / /u rw - cgroup2 x rw\n32 22 0:28 /a /v rw - cgroup x rw,cpu";
    fuzz(&[example], |text| {
        let (memberships, mounts) = text.split_once("\n\n").unwrap_or((text, text));
        assert!(locate(memberships, mounts).len() <= memberships.lines().count());
    });
}
