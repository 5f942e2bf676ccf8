//! The script that passes a spot notice from a node to its cluster. Every program that it would reach out with is
//! replaced by a shell function, so nothing is asked of any server.

use std::process::Command;

const SCRIPT: &str = include_str!("../../../deploy/spot/nodetide-spot-notice");

/// What the script runs, when the metadata service gives these replies in turn.
fn commands(arguments: [&str; 2], replies: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("replies"), replies.join("\n")).unwrap();
    let stand_ins = r#"
        curl() { head -n 1 replies; sed -i 1d replies; }
        sleep() { echo sleep; [ -s replies ] || exit 9; }
        hostname() { echo lab-b-1.internal; }
        scontrol() { echo "scontrol $*"; }
        kubectl() { echo "kubectl $*"; }
    "#;
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-c", &format!("{stand_ins}{SCRIPT}"), "script"]).args(arguments).current_dir(&folder).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
fn a_node_drains_itself_at_its_own_notice_and_not_before() {
    let drain = "sleep\nscontrol update nodename=lab-b-1 state=drain reason=spot-eviction\n";
    assert_eq!(commands(["gce", "slurm"], &["FALSE", "TRUE"]), drain);

    let event = |kind, name| format!(r#"{{"EventId": "1", "EventType": "{kind}", "Resources": ["{name}"]}}"#);
    let others = format!(r#"{{"Events": [{}, {}]}}"#, event("Preempt", "lab-b-10"), event("Freeze", "lab-b-1"));
    let ran =
        commands(["azure", "kubernetes"], &[&others, &format!(r#"{{"Events": [{}]}}"#, event("Preempt", "lab-b-1"))]);
    assert!(
        ran.starts_with("sleep\nkubectl") && ran.contains("patch node lab-b-1 --field-manager spot-eviction"),
        "{ran}"
    );
}
