//! What the daemon's process uses, without the scripts that it runs.

use std::ffi::OsStr;
use std::fs::File;

use rustix::fs::{Advice, fadvise};

use crate::support::Daemon;

/// /proc counts in hundredths, which is too coarse for an idle process.
pub fn cpu_seconds(daemon: &Daemon) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes only to the value that it is lent.
    let codes = unsafe {
        [libc::clock_getcpuclockid(daemon.id().cast_signed(), &mut clock), libc::clock_gettime(clock, &mut time)]
    };
    assert_eq!(codes, [0, 0]);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Such as `VmRSS`, or its peak `VmHWM`.
pub fn mebibytes(daemon: &Daemon, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// As after a boot. The kernel maps whatever cached code lies around the pages in use, and that counts as resident.
pub fn uncache(program: &OsStr) {
    let file = File::open(program).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
}
