//! A fuzz target for /proc/PID/stat, in which a job chooses its own name.

use super::Process;
use crate::fuzz::fuzz;

#[test]
fn stat() {
    fuzz(&["a) Z 1 (", &format!("9 (a) S{}", " 7".repeat(49))], |text| {
        Process::parse(9, text);
        let named = |name| Process::parse(9, &format!("9 ({name}) S{}", " 7".repeat(49))).unwrap();
        assert_eq!(named(text), named("a"));
    });
}
