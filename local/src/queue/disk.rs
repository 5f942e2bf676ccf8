//! Keeps jobs' logs and saved input from filling the disk, on which the job store and the journal also need room.

use std::fs::File;

const MIB: u64 = 1 << 20;
/// Jobs' files never use the last of the disk.
const RESERVED_BYTES: u64 = 8 * MIB;
/// With less room than this, the disk counts as almost full.
const LOW_BYTES: u64 = 256 * MIB;

/// Whether `file` may grow to `size` bytes.
pub fn has_room(file: &File, size: u64) -> bool {
    // Some file systems do not report their size. There, only a failed write stops a job.
    let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0);
    disk.is_none_or(|disk| {
        fits(size, disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize))
    })
}

/// On an almost full disk, a file may be no larger than the room that is left. That stops the job that is filling the
/// disk, while jobs that print little carry on.
fn fits(size: u64, free: u64, total: u64) -> bool {
    let room = free.saturating_sub(RESERVED_BYTES.min(total / 8));
    room >= size.min(LOW_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_almost_full_disk_stops_a_file_and_the_large_ones_first() {
        let terabyte = 1 << 40;
        assert!(fits(terabyte / 2, 300 * MIB, terabyte));
        assert!(!fits(terabyte / 2, 200 * MIB, terabyte));
        assert!(fits(MIB, 200 * MIB, terabyte));
        assert!(!fits(1, 8 * MIB, terabyte));
        assert!(fits(MIB, 7 * MIB, 8 * MIB));
    }
}
