//! Signals, the lock, dry runs and logs.

use std::fs;
use std::io::Write;

use rustix::fs::{OFlags, fcntl_setfl};
use serde_json::Value;

use crate::lab::{Lab, is_alive, make_fifo};
use crate::support::{Daemon, Signal, assert_has, fails, listening_address, request, succeeds, wait_for, wait_until};
use crate::world::Fault;

#[test]
fn each_stop_signal_exits_0_and_leaves_the_nodes_running() {
    let lab = Lab::new();
    lab.world().submit(1, 2);
    for signal in [Signal::INT, Signal::TERM, Signal::QUIT] {
        let mut daemon = lab.start();
        daemon.wait_for_status("a busy node", |status| status["nodes_busy"] == 1);
        assert_eq!(daemon.end_with(signal).code(), Some(0));
    }
    let world = lab.world();
    assert_eq!((world.created, world.instances.len(), world.running()), (1, 1, 1));
}

/// Returns the daemon, and the process id of the script that it waits for.
fn stopping_with_a_create_in_flight(lab: &Lab) -> (Daemon, i32) {
    lab.world().faults.insert("create", Fault::HoldReply);
    lab.world().submit(1, 2);
    // While no listing shows the instance, only the reply can settle the create.
    lab.world().faults.insert("list", Fault::Answer(0, r#"{"instances": []}"#));
    let daemon = lab.start();
    let script = lab.wait_for_held_call();
    daemon.signal(Signal::TERM);
    wait_until("/readyz to fail", || daemon.get("/readyz") == (503, "stopping\n".to_owned()));
    (daemon, script)
}

#[test]
fn the_first_signal_waits_for_a_create_in_flight_and_starts_no_other() {
    let lab = Lab::new();
    let (mut daemon, _) = stopping_with_a_create_in_flight(&lab);
    lab.world().submit(1, 8);
    assert_eq!(daemon.get("/healthz").0, 200);
    lab.release_held_calls();
    assert_eq!((daemon.wait().code(), lab.world().created), (Some(0), 1));

    let journal = rusqlite::Connection::open(lab.path("state/journal.sqlite")).unwrap();
    assert_eq!(
        journal.query_row("SELECT record ->> 'instance' FROM nodes", [], |row| row.get(0)),
        Ok("i-1".to_owned())
    );
}

#[test]
fn a_second_signal_exits_non_zero_and_ends_the_scripts() {
    let lab = Lab::new();
    let (mut daemon, script) = stopping_with_a_create_in_flight(&lab);
    assert_eq!(daemon.end_with(Signal::TERM).code(), Some(1));
    assert_has(&daemon.log(), &["exiting at once on a second signal"]);
    wait_until("the script to be killed", || !is_alive(script));
}

#[test]
fn a_hangup_takes_up_new_caps_and_user_data() {
    let lab = Lab::new();
    lab.edit_config("max_nodes = 3", "max_nodes = 0");
    lab.world().submit(1, 2);
    let daemon = lab.start();
    lab.write("boot.sh", "new");
    lab.edit_config("listing_lag", "user_data = \"boot.sh\"\nlisting_lag");
    lab.edit_config("max_nodes = 0", "max_nodes = 2");
    daemon.signal(Signal::HUP);
    lab.wait_until("the job to run", |world| world.running() == 1);
    assert_eq!(lab.world().inputs("create")[0]["nodes"][0]["user_data"], "new");

    lab.edit_config("max_nodes = 2", "max_nodes = 0");
    daemon.signal(Signal::HUP);
    daemon.wait_for_status("the lower cap", |status| status["config_max_nodes"] == 0);
    lab.wait_for_polls();
    assert_eq!(lab.world().running(), 1);
    lab.run_dry();
}

#[test]
fn a_hangup_keeps_the_whole_old_config_if_the_new_is_bad() {
    let lab = Lab::new();
    let daemon = lab.start();
    lab.edit_config("max_nodes = 3", "max_nodes = 7");
    let edits = [
        ("idle_timeout", "idle_timeot", "nodetide.toml:9: scaling.idle_timeot: unknown field"),
        (r#""lab""#, r#""renamed""#, "`name` cannot change"),
        (r#""fake""#, r#""other""#, "the list of clouds cannot change"),
        ("[cluster]", "[http]\ntoken_file = \"none\"\n[cluster]", "nodetide.toml:18: http.token_file: cannot read"),
    ];
    for (good, bad, complaint) in edits {
        lab.edit_config(good, bad);
        daemon.signal(Signal::HUP);
        let status = daemon.wait_for_status(complaint, |status| status["reload_error"].to_string().contains(complaint));
        assert_eq!(status["config_max_nodes"], 3);
        assert_has(&succeeds(&mut lab.command("status")), &[complaint]);
        lab.edit_config(bad, good);
    }
    daemon.signal(Signal::HUP);
    daemon.wait_for_status("the reload", |status| status["config_max_nodes"] == 7 && status["reload_error"].is_null());
}

#[test]
fn a_second_daemon_on_the_folder_is_refused_and_the_first_is_unharmed() {
    let lab = Lab::new();
    let daemon = lab.start();
    let error = fails(lab.command("run").env("NODETIDE__HTTP__LISTEN", daemon.address().to_string()));
    assert_has(&error, &[&format!("another nodetide (process {}) is already running", daemon.id())]);
    assert_has(&succeeds(&mut lab.command("status")), &["lab is running"]);
}

#[test]
fn a_dry_run_says_what_it_would_buy_and_changes_nothing() {
    let lab = Lab::new();
    lab.world().submit(1, 8);
    let mut daemon = Daemon::start(lab.command("run").arg("--dry-run"));
    wait_until("the purchase in the log", || {
        daemon.log().lines().any(|line| line.contains("would") && line.contains("large"))
    });
    daemon.signal(Signal::HUP);
    daemon.wait_for_log("reloaded");
    lab.wait_for_polls();
    assert_eq!(daemon.end_with(Signal::TERM).code(), Some(0));
    assert_eq!((lab.world().changes(), lab.path("state").exists()), (vec![], false));
}

#[test]
fn a_dry_run_can_stand_beside_the_daemon() {
    let lab = Lab::new();
    let daemon = lab.start();
    let mut command = lab.command("run");
    let mut dry = Daemon::spawn(command.arg("--dry-run").env("NODETIDE__HTTP__LISTEN", daemon.address().to_string()));
    dry.wait_for_log("started");
    assert_eq!(dry.end_with(Signal::TERM).code(), Some(0));
    assert_has(&succeeds(lab.command("status").arg("--json")), &[r#""dry_run":false"#]);
}

#[test]
fn a_start_that_fails_gives_one_error_and_calls_no_script() {
    let lab = Lab::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let start = |listen: &str| {
        let error = fails(lab.command("run").env("NODETIDE__HTTP__LISTEN", listen));
        assert_eq!((error.lines().count(), lab.world().calls.len()), (1, 0), "{error}");
        error
    };
    assert_has(&start(&taken.local_addr().unwrap().to_string()), &["http.listen: cannot listen on"]);
    lab.write("state/journal.sqlite", &"not a database ".repeat(100));
    assert_has(&start("off"), &["journal.sqlite is damaged"]);
    lab.edit_config("max_nodes = 3", "max_nodes = 2.6");
    assert_has(&start("off"), &["nodetide.toml:5: limits.max_nodes: invalid type"]);
}

#[test]
fn json_logs_go_to_a_file_that_a_hangup_opens_anew() {
    let lab = Lab::new();
    lab.edit_config(
        "[cluster]",
        "[log]\nformat = \"json\"\nfile = \"log\"\nlevel = \"warn,nodetide::service=info\"\n[cluster]",
    );
    let log = || fs::read_to_string(lab.path("log")).unwrap_or_default();
    let mut daemon = Daemon::spawn(&mut lab.command("run"));
    wait_until("the start in the log", || log().contains("started"));
    lab.world().submit(1, 2);
    lab.run_dry();
    assert!(!log().contains("requested"), "{}", log());

    fs::rename(lab.path("log"), lab.path("log.1")).unwrap();
    daemon.signal(Signal::HUP);
    wait_until("the new log", || log().contains("reloaded"));
    daemon.end_with(Signal::TERM);
    let lines: Vec<Value> = log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["level"], &lines[0]["max_nodes"], daemon.log()), (&"INFO".into(), &3.into(), String::new()));
}

#[test]
fn a_log_that_cannot_be_written_holds_up_neither_jobs_nor_a_stop() {
    let lab = Lab::new();
    lab.edit_config("[polling]", "[log]\nfile = \"log\"\n[polling]");
    let mut pipe = make_fifo(&lab.path("log"));
    fcntl_setfl(&pipe, OFlags::NONBLOCK).unwrap();
    while pipe.write(b"x").is_ok() {}
    let mut daemon = Daemon::spawn(&mut lab.command("run"));
    lab.world().submit(1, 2);
    lab.run_dry();
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.wait().code(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_that_is_stuck_fails_healthz_and_then_exits_non_zero() {
    let lab = Lab::new();
    lab.edit_config("[polling]", "[polling]\nwatchdog = \"10s\"");
    let mut daemon = Daemon::spawn(&mut lab.command("run"));
    let address = wait_for("its address", || listening_address(&daemon.log()));
    wait_until("the daemon to be ready", || request(address, "GET /readyz", &[]).0 == 200);

    // Unlike a signal, this stops the daemon's own thread and no other.
    let thread: libc::pid_t = fs::read_to_string(lab.path("state/lock")).unwrap().trim().parse().unwrap();
    // SAFETY: none of these calls is given a pointer to follow.
    unsafe {
        let none = std::ptr::null_mut::<libc::c_void>();
        assert_eq!(
            [libc::PTRACE_SEIZE, libc::PTRACE_INTERRUPT].map(|step| libc::ptrace(step, thread, none, none)),
            [0; 2]
        );
        libc::waitpid(thread, none.cast(), 0);
    }
    let body =
        wait_for("/healthz to fail", || Some(request(address, "GET /healthz", &[])).filter(|reply| reply.0 == 503)).1;
    assert_has(&body, &["no progress"]);
    assert_eq!(request(address, "GET /status.json", &[]).0, 200);
    assert_eq!(daemon.wait().code(), Some(1));
}

#[test]
fn a_daemon_whose_state_folder_is_removed_stops() {
    let lab = Lab::new();
    let mut daemon = Daemon::spawn(&mut lab.command("run"));
    wait_until("its start", || daemon.log().contains("started"));
    fs::rename(lab.path("state"), lab.path("gone")).unwrap();
    assert_eq!(daemon.wait().code(), Some(1));
    assert_has(&daemon.log(), &["state/lock was removed or replaced"]);
}
