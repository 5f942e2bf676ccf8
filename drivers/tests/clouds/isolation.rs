//! For the tests that run other people's programs: a network with nothing but loopback, and their Python.

use std::process::Command;

const INSIDE: &str = "NODETIDE_TEST_IS_ISOLATED";
/// Made by tests/install/clouds.sh.
const PYTHON: &str = "/var/tmp/nodetide-clouds/bin/python";

/// True inside the namespaces. Outside, it runs `test` again in them, with no environment, and returns false once
/// that has passed. Whatever the test started ends with it.
pub fn enter(test: &str) -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let mut unshare = Command::new("unshare");
    unshare.args([
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "sh",
    ]);
    unshare.arg(std::env::current_exe().unwrap()).args(["--ignored", "--exact", test]);
    let output = unshare.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env(INSIDE, "1").output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stderr}{stdout}");
    false
}

/// Runs a script of this folder.
pub fn python(script: &str) -> Command {
    assert!(std::fs::exists(PYTHON).unwrap(), "run tests/install/clouds.sh first");
    let mut python = Command::new(PYTHON);
    python.arg(format!("{}/tests/clouds/{script}", env!("CARGO_MANIFEST_DIR")));
    python
}
