//! What users and admins are told, where they look.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::lab::{BEGIN, Folder, Lab, STATIC_NODE, UNTIL_GO, UNTIL_REQUEUED};
use crate::support::{assert_has, fails, succeeds, wait_for, wait_for_output, wait_until};

#[track_caller]
fn wait_for_comment(lab: &Lab, job: &str, part: &str) -> String {
    wait_for(&format!("{part:?} for job {job}"), || Some(lab.job(job, "admin_comment")).filter(|it| it.contains(part)))
}

#[test]
#[ignore = "needs root and Slurm"]
fn squeue_shows_why_a_job_waits_and_nobodys_comment_is_overwritten() {
    let lab = Lab::start_as_users_do(STATIC_NODE);
    let _daemon = lab.daemon(&["LIMITS__MAX_NODES=2"]);
    let first = lab.submit("--exclusive", &format!("{BEGIN}; {UNTIL_GO}"));
    lab.wait_for_begun(1);

    // From now on a boot lasts until the test says so.
    lab.install("image/nodetide-health-check", &format!("until [ -e {}/boot ]; do sleep 0.2; done", lab.display()));
    let booting = lab.submit("--exclusive --comment=mine", UNTIL_GO);
    let comment = wait_for_comment(&lab, &booting, "nodetide: its nodes are booting");
    assert!(comment.contains("it should start at about") || comment.contains("longer than usual"), "{comment}");
    let noted = lab.submit("--exclusive --hold", "true");
    lab.sh(&format!("scontrol update jobid={noted} admincomment=ticket-7; scontrol release {noted}"));
    // 24.11 would lower this one's count of tasks.
    let fragile = lab.submit("--gpus=2 --ntasks-per-gpu=2", "true");
    let [held, on_premises, array] =
        ["--hold", "-p campus", "--exclusive -a 1-5"].map(|options| lab.submit(options, "true"));
    wait_for_comment(&lab, &array, "nodetide: ");
    assert_eq!([noted, held, on_premises].map(|job| lab.job(&job, "admin_comment")), ["ticket-7", "(null)", "(null)"]);

    assert_eq!([lab.job(&fragile, "admin_comment"), lab.job(&fragile, "NumTasks")], ["(null)", "4"]);

    lab.sh("touch ../boot");
    lab.wait_for_job(&booting, "RUNNING");
    wait_until("the comments to go", || {
        [&first, &booting].iter().all(|job| !lab.job(job, "admin_comment").contains(':'))
    });
    assert_eq!(lab.job(&booting, "Comment"), "mine");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_drain_says_why_and_a_forced_one_requeues_the_job() {
    let lab = Lab::start_as_users_do("");
    let _daemon = lab.daemon(&[]);
    let job = lab.submit("", &format!("{BEGIN}; {UNTIL_REQUEUED}"));
    lab.wait_for_begun(1);
    let node = lab.job(&job, "NodeList");
    succeeds(&mut lab.nodetide(&["node", "drain", &node]));
    wait_until("the reason", || {
        lab.sh("sinfo -h -R -o %E") == "nodetide: retiring: an operator has asked for it to go"
    });

    succeeds(&mut lab.nodetide(&["node", "drain", "--force", &node]));
    lab.wait_for_job(&job, "COMPLETED");
    assert_ne!(lab.job(&job, "NodeList"), node);
}

#[test]
#[ignore = "needs root and Slurm"]
fn hooks_hear_of_each_node_even_if_they_fail_at_first() {
    let folder = Folder::new();
    folder.edit_config("[cluster]", "[cluster]\non_join = \"join\"\non_leave = \"leave\"");
    let lab = Lab::start_in(folder, "");
    let log = lab.join("hooks.log").display().to_string();
    lab.install("join", &format!("sed 's/^/join /' >>{log}"));
    lab.install("leave", &format!("mkdir {log}.tried && echo 'no DNS today' >&2 && exit 1\nsed 's/^/leave /' >>{log}"));
    let daemon = lab.daemon(&[]);
    lab.wait_for_job(&lab.submit("-o seen", &format!("cat {log}")), "COMPLETED");
    let name = lab.wait_for_first_instance();
    assert_eq!(lab.read("work/seen"), format!("join {name} 10.77.0.3\n"));
    wait_until("the second try", || lab.read("hooks.log") == format!("join {name} 10.77.0.3\nleave {name}\n"));
    assert_has(&daemon.log(), &["cluster.on_leave failed", "no DNS today"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_ordinary_user_can_ask_why_a_job_waits_and_can_change_nothing() {
    let lab = Lab::start("");
    let job = lab.submit("--hold", "true");
    let daemon = lab.daemon(&[]);
    lab.edit_config("[cluster]", &format!("[http]\nlisten = \"{}\"\n[cluster]", daemon.address()));
    succeeds(Command::new("cp").arg(env!("CARGO_BIN_EXE_nodetide")).arg(lab.join("work")));
    let as_user = |arguments: &[&str]| {
        let mut command = Command::new(lab.join("work/nodetide"));
        command.args(arguments).current_dir(&**lab).env_clear().uid(65534).gid(65534);
        command
    };
    wait_for_output(&mut as_user(&["explain", &job, "--config", "nodetide.toml"]), &["JobHeldUser"]);
    wait_for_output(as_user(&["jobs"]).env("NODETIDE_URL", format!("http://{}", daemon.address())), &["JobHeldUser"]);
    assert_has(&fails(&mut as_user(&["pause", "--config", "nodetide.toml"])), &["admin_token_file"]);
}
