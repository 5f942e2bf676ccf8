//! Users' text cannot control the terminal or reorder a line, wherever it is shown.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::support::{Daemon, assert_has, fails, succeeds, wait_for_output};
use crate::world::Fault;

const NAME: &str = "=cmd|' /C calc'!A0\u{1b}[2J\u{9b}31m\u{202e}\u{2028}\u{2067}<b>&x=#";

#[track_caller]
fn assert_shown_harmlessly(text: &str) {
    assert_has(text, &["=cmd|"]);
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{2028}', '\u{2067}']), "{text:?}");
}

#[test]
fn a_jobs_name_stays_text_in_every_command() {
    let lab = Lab::new();
    lab.world().waiting.push((NAME.to_owned(), 64));
    let _daemon = lab.start();
    wait_for_output(&mut lab.command("jobs"), &["no size offers"]);
    for words in [&["jobs"][..], &["status"], &["explain", NAME], &["plan"]] {
        for format in [None, Some("--json")] {
            assert_shown_harmlessly(&succeeds(lab.command(words[0]).args(&words[1..]).args(format)));
        }
    }
    let jobs: Value = serde_json::from_str(&succeeds(lab.command("jobs").arg("--json"))).unwrap();
    assert_eq!(jobs[0]["id"], NAME);
}

#[test]
fn an_error_that_quotes_a_path_stays_text() {
    let lab = Lab::new();
    assert_shown_harmlessly(&fails(crate::support::nodetide(&lab.path("")).args(["check", "--config", NAME])));
}

#[test]
fn a_scripts_words_stay_text_in_both_log_formats() {
    for format in ["text", "json"] {
        let lab = Lab::new();
        let job = json!({ "id": NAME, "cpus": 1, "memory_mib": 1 });
        let twice = json!({ "jobs": [job, job] }).to_string().replace("\\u001b", "");
        lab.world().faults.insert("queue", Fault::Answer(0, twice.leak()));
        let mut run = lab.command("run");
        let daemon = Daemon::spawn(run.env("NODETIDE__LOG__FORMAT", format));
        daemon.wait_for_log("appears twice");
        assert_shown_harmlessly(&daemon.log());
    }
}
