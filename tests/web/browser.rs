//! Runs one of the visits in browser.js.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// `act` does what the visit asks of the world outside the browser, such as stopping the daemon.
#[track_caller]
pub fn browse(visit: &str, url: &str, folder: &Path, mut act: impl FnMut(&str)) {
    let mut node = Command::new("node");
    node.current_dir(env!("CARGO_MANIFEST_DIR")).args(["tests/web/browser.js", visit, url]);
    node.arg(folder).arg(env!("CARGO_TARGET_TMPDIR")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut node = node.spawn().unwrap();
    let mut answers = node.stdin.take().unwrap();
    for line in BufReader::new(node.stdout.take().unwrap()).lines().map(Result::unwrap) {
        println!("{line}");
        if let Some(action) = line.strip_prefix("please ") {
            act(action);
            writeln!(answers, "done").unwrap();
        }
    }
    assert!(node.wait().unwrap().success(), "the visit `{visit}` failed");
}
