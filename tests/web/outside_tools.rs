//! promtool and Schemathesis. tests/install/web.sh installs them.

use std::fs::{self, File};
use std::process::Command;

use crate::scene::{ADMIN_TOKEN, Scene, bearer};
use crate::support::{assert_has, succeeds};
use crate::text::odd_scene;

fn tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

#[track_caller]
fn passes(command: &mut Command) {
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
    println!("{}", String::from_utf8_lossy(&said));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let scene = odd_scene();
    let metrics = scene.start().get("/metrics").1;
    scene.write("metrics", &metrics);
    passes(tool("promtool").args(["check", "metrics"]).stdin(File::open(scene.path("metrics")).unwrap()));
    assert_has(&succeeds(tool("promtool").args(["check", "rules", "deploy/prometheus/rules.yml"])), &["SUCCESS"]);
    passes(tool("promtool").args(["test", "rules", "tests/web/rules-test.yml"]));

    let rules = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus/rules.yml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    // A family is left out while it has no member.
    for metric in words.filter(|word| word.starts_with("nodetide_") && *word != "nodetide_alerts") {
        assert_has(&metrics, &[&format!("# TYPE {metric} ")]);
    }
}

#[test]
#[ignore = "needs Schemathesis"]
fn schemathesis_finds_no_fault() {
    let scene = Scene::new(3, 3);
    let daemon = scene.start();
    // The other orders get names that it makes up.
    let real_name = "[[operations]]\ninclude-path-regex = 'hold|release'\nparameters = { name = 'lab-a-0' }";
    // No schema can say which sizes a config has, or that a span of days must not end before it begins.
    let may_refuse = "[[operations]]\ninclude-path-regex = 'warm|spend|trace'\n\
        checks.positive_data_acceptance.expected-statuses = [200, 400, 409]";
    scene.write("schemathesis.toml", format!("{real_name}\n{may_refuse}"));
    let mut run = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/web/venv/bin/schemathesis"));
    run.current_dir(scene.path("")).args(["run", &format!("http://{}/api/v1/openapi.json", daemon.address())]);
    run.args(["--checks", "all", "--seed", "1", "--max-examples", "25", "--header", &bearer(ADMIN_TOKEN)]);
    // It would wait for the end of the stream.
    passes(run.args(["--exclude-operation-id", "follow"]));
}
