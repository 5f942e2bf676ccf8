//! Fuzz targets for the files that users write. Those for what the drivers read are in drivers/fuzz.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use nodetide_fuzz::fuzz;
pub use nodetide_fuzz::seeded;
use nodetide_planner::{Money, Queue, Size, quote};
use nodetide_pool::Settings;
use nodetide_pool::user_data::Template;
use nodetide_sim::{self as sim, Ending};

use crate::jobs::Frame;
use crate::settings::Config;
use crate::trace::{self, Assumptions, Trace};
use crate::{arvados, catalog};

const POOL: &str = r#"name = "a"
limits = { max_nodes = 5, max_total_price = 4.5, min_nodes = 1 }
cluster = { driver = "slurm", timeout = "1s" }
[[cloud]]
name = "c"
size = [{ name = "s", cpus = 2, memory = "4GiB", price = 0.1 }, { name = "g", cpus = 32, memory = "64GB", gpus = 2, price = 2 }]
"#;
const EXEC: &str = "driver = \"exec\"\ncommand = [\"x\"]\n";
const JOBS: [&str; 2] = [
    "id,submit,run,nodes,cpus,memory_mib,gpus,limit,group\na,0,60,1,2,100,0,600,u\nb,9.5,1-01:00:00,2,0.5,9,1,,u\n",
    "Jobs\nID;Submit;Run;CPUs;Memory (MiB);features;spot\r\na;01.03.2025 12:00;9;1,5;1.024;\"x y\";no\r\nTotal;;\r\n",
];

fn pool() -> Settings {
    Config::parse("pool", &[POOL, EXEC].concat()).unwrap().settings
}

/// A refusal is one line that a terminal takes as text.
fn accepted<T>(outcome: anyhow::Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!format!("{error:#}").contains(char::is_control), "{error:#}")).ok()
}

#[test]
fn config() {
    let more = r#"billing_period = "1h"
[scaling]
node_mem_scaling = 0.9
shutdown_windows = ["54m", "5m 1s"]
[polling]
queue = "auto"
[alerts]
budget_percents = [50]
[http]
listen = "[::1]:80"
[log]
level = "warn,a[b{c=d}]=debug"
"#;
    let kubernetes = r#""kubernetes", labels = { "a.b/c" = "d" }, taints = ["e=f:NoExecute"]"#;
    let examples = [
        [POOL, EXEC, more].concat().replace("min_nodes = 1", r#"budget = { amount = 9, per = "week" }"#),
        [POOL, EXEC].concat().replace("\"slurm\"", kubernetes),
        format!("{POOL}driver = 'ec2'\nregion = 'r-1'\nimage = 'ami-1'\ndisk = '9GiB'\ndisk_price = 0.1\ntags.a = 'b'"),
        format!("{POOL}driver = 'gce'\nproject = 'p'\nimage = 'i'\nzones = ['a-b-c']\nendpoint = 'https://a.test/b'"),
        format!("{POOL}driver = 'openstack'\nproject = 'p'\nimage = 'i'\nregion = 'r'\nnetwork = 'n'"),
        format!(
            "{POOL}driver = 'azure'\nsubscription = 's'\nresource_group = 'g'\nlocation = 'l'\nimage = 'a:b:c:1'\n\
             subnet = '/subscriptions/s/subnets/n'\nssh_key = 'ssh-'\nrates.read = {{ burst = 1, per_second = 2 }}"
        ),
    ];
    examples.iter().for_each(|example| assert!(accepted(Config::parse("pool", example)).is_some(), "{example}"));
    fuzz(&examples.each_ref().map(String::as_str), |text| {
        // These two keys would have it read any file.
        let text = text.replace("catalog", "#").replace("user_data", "#");
        let Some(Config { settings: Settings { rules, .. }, .. }) = accepted(Config::parse("pool", &text)) else {
            return;
        };
        assert!(rules.limits.min_nodes <= rules.limits.max_nodes && rules.limits.max_total_price < Money::UNLIMITED);
        assert!(rules.sizes.iter().all(|size| size.cloud < rules.clouds.len() && size.capacity.millicpus > 0));
    });
}

#[test]
fn money() {
    fuzz(&["0.096", "1000000000", "1_000.000000001"], |text| {
        if let Ok(money) = text.parse::<Money>() {
            assert_eq!(money.to_string().parse::<Money>().unwrap(), money);
        }
    });
}

#[test]
fn catalog() {
    let examples = [
        "name,cpus,memory_mib,gpus,price,features,spot,max_nodes\na,2,\"1,024\",0,$0.096,x y,true,3\n",
        "| name | cpus | memory_mib | gpus | price |\n|--|--|\n| a | 2 | 1 024 | n/a | 1,5E+00 |\n",
        "name cpus memory_mib gpus price\n---- ---- ---------- ---- -----\na       2       1024          1\n# note\n",
    ];
    fuzz(&examples, |text| {
        let sizes = accepted(catalog::parse(text, 0.95)).unwrap_or_default();
        let mut names = HashSet::new();
        assert!(sizes.iter().all(|size| names.insert(&size.name) && size.capacity.millicpus > 0));
    });
}

#[test]
fn job_list() {
    fuzz(&JOBS, |text| {
        let Some(waiting) = accepted(trace::parse_jobs(text)) else { return };
        let (rules, jobs) = (pool().rules, waiting.len());
        let (limits, quote) = (rules.limits, quote(rules, Arc::new(Queue { waiting, running: Vec::new() })));
        assert!(quote.reasons.len() == jobs && quote.purchases.len() <= limits.max_nodes as usize);
        assert!(quote.purchases.iter().map(|node| node.price).sum::<Money>() <= limits.max_total_price);
    });
}

fn sound_trace(text: &str) -> Option<Trace> {
    let trace = accepted(trace::parse(text, Assumptions::default()))?;
    let mut ids = HashSet::new();
    assert!(trace.jobs.is_sorted_by_key(|own| own.at));
    for job in trace.jobs.iter().map(|own| &own.job) {
        assert!(ids.insert(&job.id) && job.shape.nodes > 0 && job.shape.need.millicpus > 0, "{job:?}");
    }
    Some(trace)
}

#[test]
fn trace_csv() {
    fuzz(&JOBS, |text| drop(sound_trace(text)));
}

#[test]
fn trace_swf() {
    fuzz(&["; Version: 2\n1 0 5 100 40 -1 -1 40 600 2048 1 7 1 -1 -1 1 -1 -1\n"], |text| drop(sound_trace(text)));
}

#[test]
fn trace_sacct() {
    let examples = [
        "JobID|Submit|Eligible|Elapsed|Timelimit|State|NNodes|ReqMem|AllocTRES\n\
         7_1|2025-03-01T12:00:00|Unknown|1-00:00:01|UNLIMITED|RUNNING|1K|1.5Gc|cpu=8,gres/gpu:a=2,mem=16G\n7.batch|\n",
        "JobID Submit     Start      End        NCPUS ReqGRES TimelimitRaw\n\
         ----- ---------- ---------- ---------- ----- ------- ------------\n\
         1234+ 1740830400 1740830400 1740830500    64 gpu:k:2           60\n",
    ];
    fuzz(&examples, |text| drop(sound_trace(text)));
}

#[test]
fn trace_nextflow_and_json() {
    let examples = [
        "task_id,name,cpus,memory,submit,duration,realtime,%cpu\n1,A (x),2,4 GB,1772442000120,9000,2m 5s,1.5%\n",
        "JobID,JobName,User,Submit,Elapsed,AllocTRES,MaxRSS\n7,a,b,u,1740830400,60,cpu=1,mem=1G,\n7.0,,,,,,9K\n",
        r#"{"jobs": [{"job_id": 1, "state": {"current": ["FAILED"]}, "time": {"submission": 9, "start": 9, "elapsed": 1},
            "tres": {"allocated": [{"type": "cpu", "count": 2}, {"type": "node", "count": 1}]}}]}"#,
    ];
    fuzz(&examples, |text| drop(sound_trace(text)));
}

#[test]
fn replay() {
    fuzz(&JOBS[..1], |text| {
        let Some(trace) = sound_trace(text) else { return };
        let replay = sim::replay(&pool(), Duration::from_secs(90), trace.jobs, |_| ()).unwrap();
        assert_eq!(replay.ending, Ending::Settled);
    });
}

#[test]
fn arvados() {
    fuzz(&[include_str!("../src/arvados/node-manager.ini")], |text| {
        accepted(arvados::import("old", text, "site"));
    });
}

#[test]
fn user_data() {
    fuzz(&["#!/bin/sh\r\njoin {{name}} {{ CPUS }} {{ v1.region }} {{{features}}}"], |text| {
        let Ok(template) = Template::parse(text) else { return };
        assert!(template.render("n", &Size::default(), None).is_ok() && !template.version("image").is_empty());
    });
}

#[test]
fn job_frames() {
    fuzz(&["\x01\0\0\0\x02hi\x03\0\0\0\x01é\x04\0\0\0\x01\x07"], |text| {
        let mut received: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
        while let Ok(Some(frame)) = Frame::decode(&mut received) {
            let mut again = Vec::new();
            frame.encode(&mut again);
            assert_eq!(Frame::decode(&mut again).unwrap(), Some(frame));
        }
    });
}
