//! Jobs that would fill the disk of the state folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::pool::{Pool, Ran, UNTIL_GO};
use crate::support::{Signal, succeeds};

/// A 64 MiB file system in a temporary folder.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn under_the_state_of(pool: &mut Pool) -> Self {
        pool.daemon.end_with(Signal::TERM);
        let disk = Self(pool.path("state"));
        succeeds(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs"]).arg(&disk.0));
        pool.restart();
        disk
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_job_that_prints_without_end_fails_alone() {
    let mut pool = Pool::start("auto");
    let _disk = SmallDisk::under_the_state_of(&mut pool);
    let neighbour = pool.submit("", "echo >> starts; until [ -e go ]; do echo step; sleep 0.01; done");
    pool.wait_for_starts(1);
    let flood = pool.submit("--array 4", "yes");
    pool.ask(&format!("wait {flood}")).failed(125, &["job 2.3", "the disk is almost full", "cut to 64"]);
    assert_eq!(fs::metadata(pool.path("state/jobs/2/3.out")).unwrap().len(), 64 << 10);
    pool.daemon.wait_for_log("job 2 was ended because its output");
    pool.touch("go");
    pool.ask(&format!("wait {neighbour}")).ok();

    assert!(pool.daemon.end_with(Signal::TERM).success());
    pool.restart();
    assert_eq!(pool.run("", UNTIL_GO).ok(), "begun\n");
    pool.daemon.end_with(Signal::TERM);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn input_that_is_too_large_to_keep_still_reaches_the_job() {
    let mut pool = Pool::start("auto");
    let _disk = SmallDisk::under_the_state_of(&mut pool);
    File::create(pool.path("large")).unwrap().set_len(100_000_000).unwrap();
    let counted = Ran::of(pool.job("submit --wait wc -c").stdin(File::open(pool.path("large")).unwrap()));
    assert_eq!(counted.ok().trim(), "100000000");
    pool.daemon.end_with(Signal::TERM);
}
