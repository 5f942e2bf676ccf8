use std::time::Duration;

use nodetide_planner::{CloudTerms, Resources, Size};
use nodetide_pool::{CloudSettings, Polling};
use proptest::prelude::*;

use super::*;
use crate::fuzz::seeded;

const SMALLEST: &str = r#"name = "lab"
[limits]
max_nodes = 4
max_total_price = 1.5
[cluster]
driver = "slurm"
[[cloud]]
name = "main"
driver = "exec"
command = ["cloud", "--token=hunter2"]
[[cloud.size]]
name = "m.large"
cpus = 2
memory = "8GiB"
price = 0.096
"#;

fn load(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    Config::from_origin(&Origin::of_text("/etc/n.toml", text, variables).unwrap()).map_err(|error| format!("{error:#}"))
}

#[test]
fn keys_left_out_take_their_defaults() {
    let Config { settings, state_dir, http, warnings, .. } = load(SMALLEST, &[]).unwrap();
    assert_eq!((settings.rules.scaling, settings.polling), (Scaling::default(), Polling::default()));
    assert_eq!(settings.rules.sizes[0].capacity, Resources::new(2, 7782, 0));
    assert_eq!((state_dir, http.listen, warnings), ("/etc/state".into(), "127.0.0.1:8989".parse().ok(), vec![]));
}

#[test]
fn every_key_reaches_its_setting() {
    let text = SMALLEST.replace(
        "[[cloud.size]]",
        r#"max_nodes = 3
        max_concurrent_creates = 5
        max_concurrent_destroys = 6
        max_create_attempts = 7
        listing_lag = "8s"
        zones = ["b", "a"]
        billing_minimum = "9s"
        billing_period = "10s"
        [[cloud.size]]"#,
    ) + r#"gpus = 1
        gpu_type = "a100"
        scratch = "1 GiB"
        features = ["ib"]
        spot = true
        max_nodes = 2
        [scaling]
        node_mem_scaling = 1
        idle_timeout = "1s"
        consecutive_idle_count = 9
        boot_timeout = "2s"
        down_timeout = "3s"
        blocked_timeout = "4s"
        stall_timeout = "5s"
        shutdown_windows = ["0s", "1m 1s"]
        [polling]
        queue = "1s"
        nodes = "2s"
        cloud = "Auto"
        max_backoff = "3s"
        stale_after = "4s"
        watchdog = "5s""#;
    let Settings { rules, clouds, polling, .. } = load(&text, &[]).unwrap().settings;
    let s = Duration::from_secs;
    let scaling = Scaling {
        idle_timeout: Some(s(1)),
        consecutive_idle_count: 9,
        boot_timeout: s(2),
        down_timeout: s(3),
        blocked_timeout: s(4),
        stall_timeout: s(5),
        shutdown_windows: vec![s(0), s(61)],
        ..Scaling::default()
    };
    let size = Size {
        name: "m.large".into(),
        capacity: Resources { scratch_mib: 1024, ..Resources::new(2, 8192, 1) },
        price: "0.096".parse().unwrap(),
        features: vec!["ib".into()],
        gpu_type: Some("a100".into()),
        spot: true,
        max_nodes: Some(2),
        ..Size::default()
    };
    let cloud = CloudSettings {
        place: "exec".into(),
        max_concurrent_creates: 5,
        max_concurrent_destroys: 6,
        max_create_attempts: 7,
        listing_lag: s(8),
        ..CloudSettings::default()
    };
    let terms = CloudTerms {
        max_nodes: Some(3),
        billing_minimum: s(9),
        billing_period: s(10),
        zones: vec!["b".into(), "a".into()],
        ..CloudTerms::new("main")
    };
    assert_eq!((rules.scaling, rules.sizes, rules.clouds, clouds), (scaling, vec![size], vec![terms], vec![cloud]));
    let (queue, nodes) = (Some(s(1)), Some(s(2)));
    assert_eq!(polling, Polling { queue, nodes, cloud: None, max_backoff: s(3), stale_after: s(4), watchdog: s(5) });
}

/// Text of [`SMALLEST`], what replaces it, and how the error goes on after the file's name.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("max_nodes = 4", "max_node = 4", ":3: limits.max_node: unknown field `max_node`, expected one of `max_nodes`"),
    (
        "max_nodes = 4",
        "max_nodes = 2.6",
        ":3: limits.max_nodes: invalid type: floating point `2.6`, expected a whole number",
    ),
    ("max_nodes = 4", "max_nodes = \"4\"", ":3: limits.max_nodes: invalid type: string"),
    ("max_nodes = 4", "max_nodes = -1", ":3: limits.max_nodes: invalid value"),
    ("max_nodes = 4", "max_nodes = 1000001", ":3: limits.max_nodes: must be at most 1000000"),
    ("max_nodes = 4", "\"a\\nb\" = 1", ":3: limits.a\u{fffd}b: unknown field"),
    ("\"slurm\"", "\"slurm\"\ntimeout = \"11years\"", ":7: cluster.timeout: expected a duration above zero"),
    ("\"slurm\"", "\"local\"\nkeep_finished = \"11years\"", ":7: cluster.keep_finished: expected a duration"),
    ("\"exec\"\ncommand", "\"local\"\ncommand = \"node hunter2\"\n#", ":10: cloud[0].command: expected a list"),
    ("max_nodes = 4", "", ":2: limits.max_nodes: is required"),
    ("max_total_price = 1.5", "", ":2: limits.max_total_price: is required"),
    ("1.5", "inf", ":4: limits.max_total_price: `inf` is not an amount"),
    ("1.5", "1.5\nmin_nodes = 5", ":5: limits.min_nodes: 5 is above max_nodes, 4"),
    ("name = \"lab\"", "", ": missing field `name`"),
    ("\"lab\"", "\"My Lab\"", ":1: name: \"My Lab\" cannot start a host name"),
    ("[limits]", "[limit]", ":2: limit: unknown field `limit`"),
    ("\"slurm\"", "\"pbs\"", ":6: cluster.driver: unknown variant `pbs`"),
    ("\"slurm\"", "\"exec\"", ":5: cluster: missing field `command`"),
    ("\"slurm\"", "\"slurm\"\nid = \"\"", ":7: cluster.id: must not be empty"),
    ("\"slurm\"", "\"local\"", ":9: cloud[0].driver: the local cluster runs jobs only on this machine"),
    ("\"exec\"\ncommand", "\"local\"\n#", ":9: cloud[0].driver: a local cloud's nodes join only the local cluster"),
    ("command", "listing_lg = 1\ncommand", ":10: cloud[0].listing_lg: unknown field `listing_lg`"),
    ("command", "zones = [\"a\", \"a\"]\ncommand", ":10: cloud[0].zones: `a` is listed twice"),
    ("\"slurm\"", "\"exec\"\nzones = []", ":7: cluster.zones: unknown field `zones`"),
    ("command", "timeout = 30\ncommand", ":10: cloud[0].timeout: expected a duration above zero"),
    ("command", "max_create_attempts = 0\ncommand", ":10: cloud[0].max_create_attempts: invalid value"),
    ("command", "catalog = \"no.csv\"\ncommand", ":10: cloud[0].catalog: /etc/no.csv"),
    ("command", "user_data = \"no.sh\"\ncommand", ":10: cloud[0].user_data: cannot read /etc/no.sh"),
    ("[\"cloud\", \"--token=hunter2\"]", "\"cloud --token=hunter2\"", ":10: cloud[0].command: expected a list"),
    ("hunter2\"]", "hunter2]", ":10: "),
    ("\"8GiB\"", "8192", ":14: cloud[0].size[0].memory: expected a size with its unit"),
    ("\"8GiB\"", "\"8192\"", ":14: cloud[0].size[0].memory: expected a size with its unit"),
    ("\"8GiB\"", "\"8kB\"", ":14: cloud[0].size[0].memory: leaves less than 1 MiB"),
    ("cpus = 2", "", ":11: cloud[0].size[0]: missing field `cpus`"),
    ("0.096", "1\ngpu_type = \"t4\"", ":16: cloud[0].size[0].gpu_type: the size has no `gpus`"),
    ("0.096", "1\nfeatures = [\"a b\"]", ":16: cloud[0].size[0].features: expected one word"),
    ("0.096", "1\n[polling]\nqueue = \"0s\"", ":17: polling.queue: expected \"auto\" or a duration above zero"),
    ("0.096", "1\n[polling]\nwatchdog = \"99999years\"", ":17: polling.watchdog: expected a duration"),
    ("0.096", "1\n[scaling]\nnode_mem_scaling = 95", ":17: scaling.node_mem_scaling: expected a number above 0"),
    ("0.096", "1\n[scaling]\nshutdown_windows = [\"5m\"]", ":17: scaling.shutdown_windows: no window ever opens"),
    ("0.096", "1\n[log]\nlevel = \"inof\"", ":17: log.level: expected error, warn"),
    ("0.096", "1\n[http]\nlisten = \"8989\"", ":17: http.listen: expected \"off\" or an address"),
];

#[test]
fn a_mistake_is_named_by_file_line_and_key_and_shows_no_secret() {
    for (right, wrong, expected) in MISTAKES {
        let error = load(&SMALLEST.replace(right, wrong), &[]).err().unwrap_or_default();
        assert!(error.starts_with(&format!("/etc/n.toml{expected}")), "{wrong}: {error}");
        assert!(!error.contains("hunter2") && !error.contains('\n'), "{error}");
    }
}

#[test]
fn clouds_and_their_sizes_are_required_and_distinct() {
    let [cloud, size] = ["[[cloud]]", "[[cloud.size]]"].map(|header| &SMALLEST[SMALLEST.find(header).unwrap()..]);
    let error = |text: String| load(&text, &[]).err().unwrap();
    assert_eq!(error(SMALLEST.replace(cloud, "")), "/etc/n.toml: cloud: at least one [[cloud]] is required");
    assert!(error(SMALLEST.replace(size, "")).starts_with("/etc/n.toml:7: cloud[0]: has no size"));
    assert!(error(format!("{SMALLEST}{cloud}")).starts_with("/etc/n.toml:17: cloud[1].name: another cloud"));
    assert!(error(format!("{SMALLEST}{size}")).starts_with("/etc/n.toml:17: cloud[0].size[1].name: this cloud has"));

    let two_clouds = load(&format!("{SMALLEST}{}", cloud.replace("main", "other")), &[]).unwrap();
    assert_eq!(two_clouds.settings.rules.sizes.iter().map(|size| size.cloud).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn a_config_past_a_limit_is_refused() {
    let cloud = &SMALLEST[SMALLEST.find("[[cloud]]").unwrap()..];
    let clouds: String = (0..100).map(|index| cloud.replace("main", &index.to_string())).collect();
    assert!(
        load(&format!("{SMALLEST}{clouds}"), &[]).err().unwrap().ends_with("cloud: there may be at most 100 clouds")
    );
    assert!(load(&format!("a = {}", "[".repeat(100_000)), &[]).is_err(), "it is nested too deeply");

    let file = tempfile::NamedTempFile::new().unwrap();
    let rows: String = (0..crate::catalog::MAX_SIZES).map(|name| format!("\n{name},1,9,0,1")).collect();
    std::fs::write(&file, format!("name,cpus,memory_mib,gpus,price{rows}")).unwrap();
    let error = load(SMALLEST, &[("NODETIDE__CLOUD__0__CATALOG", file.path().to_str().unwrap())]).err().unwrap();
    assert!(error.ends_with("all clouds together may have at most 100000 sizes"), "{error}");

    file.as_file().set_len((4 << 20) + 1).unwrap();
    assert!(format!("{:#}", Config::load(Some(file.path())).err().unwrap()).ends_with("larger than 4 MiB"));
}

#[test]
fn a_price_cap_that_pays_for_too_little_loads_with_a_warning() {
    let warnings = |cap| load(&SMALLEST.replace("1.5", cap), &[]).unwrap().warnings.concat();
    assert!(warnings("0").starts_with("/etc/n.toml:4: limits.max_total_price: no node will be bought"));
    assert!(warnings("0.2\nmin_nodes = 3").ends_with("pays for only 2 of the cheapest size"));
}

#[test]
fn variables_override_keys_and_supply_missing_ones() {
    let variables = [
        ("NODETIDE__LIMITS__MAX_NODES", "9"),
        ("NODETIDE__LIMITS__MAX_TOTAL_PRICE", "0.3"),
        ("NODETIDE__CLUSTER__ID", "123"),
        ("NODETIDE__POLLING__QUEUE", "5s"),
        ("NODETIDE__CLOUD__0__SIZE__0__FEATURES", r#"["ib"]"#),
        ("NODETIDE_OTHER", "is not ours"),
    ];
    let Config { settings, cluster_id, .. } = load(&SMALLEST.replace("max_nodes = 4", ""), &variables).unwrap();
    assert_eq!((settings.rules.limits.max_nodes, settings.rules.limits.max_total_price), (9, "0.3".parse().unwrap()));
    assert_eq!((cluster_id, settings.polling.queue), (Some("123".into()), Some(Duration::from_secs(5))));
    assert_eq!(settings.rules.sizes[0].features, ["ib"]);
}

#[test]
fn the_key_decides_how_a_variable_is_read() {
    for id in ["007", "1.10", "true", "[a]", "1979-05-27"] {
        assert_eq!(load(SMALLEST, &[("NODETIDE__CLUSTER__ID", id)]).unwrap().cluster_id, Some(id.into()));
    }
    let variables = [
        ("NODETIDE__CLOUD__0__COMMAND", r#"["other", "1"]"#),
        ("NODETIDE__CLOUD__0__SIZE__0__SPOT", "true"),
        ("NODETIDE__CLOUD__0__MAX_NODES", " 3"),
        ("NODETIDE__SCALING", "{ consecutive_idle_count = 7 }"),
        ("NODETIDE__LOG__FORMAT", r#""json""#),
    ];
    let Config { settings: Settings { rules, .. }, clouds, log, .. } = load(SMALLEST, &variables).unwrap();
    assert!(matches!(&clouds[0], CloudDriver::Exec { script, .. } if script.arguments == ["1"]));
    assert_eq!((rules.sizes[0].spot, rules.clouds[0].max_nodes), (true, Some(3)));
    assert_eq!((rules.scaling.consecutive_idle_count, log.format), (7, LogFormat::Json));
}

#[test]
fn a_bad_variable_is_named_and_never_coerced() {
    let values = ["2.6", "-1", "true", "off", ""].map(|value| ("NODETIDE__LIMITS__MAX_NODES", value));
    let names = [
        "NODETIDE__LIMITS__MAX_NODE",
        "NODETIDE__LIMIT__MAX_NODES",
        "NODETIDE__CLOUD__1__MAX_NODES",
        "NODETIDE__NAME__X",
    ];
    for (name, value) in values.into_iter().chain(names.map(|name| (name, "1"))) {
        let error = load(SMALLEST, &[(name, value)]).err().unwrap_or_default();
        assert!(error.starts_with(&format!("{name}: ")), "{name}={value}: {error}");
    }
}

#[test]
fn a_mistake_in_the_file_is_not_blamed_on_a_variable_near_it() {
    let error = load(&SMALLEST.replace("cpus = 2", ""), &[("NODETIDE__CLOUD__0__SIZE__0__GPUS", "1")]).err().unwrap();
    assert_eq!(error, "/etc/n.toml:11: cloud[0].size[0]: missing field `cpus`");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_price_and_a_duration_are_taken_exactly_as_written(price in "(0|[1-9][0-9]{0,5})\\.[0-9]{1,9}", hours in 0..87_600u64, millis in 1..1000u64) {
        let text = format!("{}[polling]\nqueue = \"{hours}h {millis}ms\"", SMALLEST.replace("1.5", &price));
        let Settings { rules, polling, .. } = load(&text, &[]).unwrap().settings;
        let (whole, fraction) = price.split_once('.').unwrap();
        prop_assert_eq!(Ok(rules.limits.max_total_price.billionths()), format!("{whole}{fraction:0<9}").parse());
        prop_assert_eq!(polling.queue, Some(Duration::from_millis(hours * 3_600_000 + millis)));
    }

    #[test]
    fn any_slip_loads_or_is_refused_with_the_files_name(at in 0..SMALLEST.len(), cut in 0..3usize, put in "[ -~\né]{0,3}") {
        let text = format!("{}{put}{}", &SMALLEST[..at], SMALLEST.get(at + cut..).unwrap_or_default());
        if let Err(error) = load(&text, &[]) {
            prop_assert!(error.starts_with("/etc/n.toml:"), "{error}");
        }
    }
}

#[test]
fn a_budget_is_read_with_its_calendar_and_a_bad_one_is_refused() {
    let with = |budget: &str| load(&SMALLEST.replace("[cluster]", &format!("budget = {budget}\n[cluster]")), &[]);
    let spend = with(r#"{ amount = 5000, per = "Week", longest_job = "2d" }"#).unwrap().settings.spend;
    let budget = spend.budget.unwrap();
    assert_eq!((budget.amount.to_string(), budget.longest_job), ("5000.00".to_owned(), Duration::from_hours(48)));
    assert_eq!(spend.calendar.per, nodetide_pool::Per::Week);
    for (budget, complaint) in [
        ("5000", "n.toml:5: limits.budget: invalid type: integer `5000`, expected a table such as"),
        ("{ amount = 5000 }", "missing field `per`"),
        (r#"{ amount = -1, per = "day" }"#, "limits.budget.amount: `-1` is not an amount"),
        (r#"{ amount = 1, per = "year" }"#, r#"limits.budget.per: expected "day", "week" or "month""#),
        (r#"{ amount = 1, per = "day", time_zone = "Mars" }"#, "n.toml:5: limits.budget.time_zone: expected a name"),
    ] {
        let error = with(budget).err().unwrap();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn partitions_and_schedules_are_read_and_their_mistakes_named() {
    let with = |more: &str| load(&format!("{SMALLEST}[[partition]]\nname = \"a\"\n{more}"), &[]);
    let more = "sizes = [\"main/m.*\", \"x\"]\n[[partition]]\nname = \"b\"\nmax_nodes = 2\n[[schedule]]\npartition = \"b\"\n\
                from = 08:00:00\nmin_nodes = 1";
    let Config { settings, warnings, .. } = with(more).unwrap();
    assert_eq!(settings.rules.sizes[1].features, ["partition=b", "nodetide.b"]);
    assert_eq!((settings.schedules[0].partition, settings.schedules[0].from.hour()), (Some(1), 8));
    assert_eq!(warnings, [r#"/etc/n.toml:18: partition[0].sizes: "x" matches no size"#]);
    for (more, message) in [
        ("sizes = [\"other/*\"]", "partition[0].sizes: matches no size"),
        ("[[partition]]\nname = \"a\"", "another partition is named `a`"),
        ("[[partition]]\nname = \"b c\"", "partition[1].name: expected up to 40 letters"),
        ("min_nodes = 2\nmax_nodes = 1", "2 is above max_nodes"),
        ("[[schedule]]\ndays = \"Mon\"", "schedule[0]: it changes nothing"),
        ("[[schedule]]\npartition = \"z\"\nmin_nodes = 1", "there is no partition \"z\""),
        ("[[schedule]]\ntime_zone = \"Berlin\"\nmin_nodes = 1", "schedule[0].time_zone: expected a name"),
    ] {
        let error = with(more).err().unwrap();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn accounts_and_partitions_have_budgets_in_one_time_zone() {
    let text = |zone: &str| {
        format!(
            "{SMALLEST}[[account]]\nname = \"x\"\nbudget = {{ amount = 5, per = \"week\", time_zone = \"Europe/Berlin\" }}\n\
             [[partition]]\nname = \"a\"\nbudget = {{ amount = 7, per = \"day\"{zone} }}"
        )
    };
    let spend = load(&text(""), &[]).unwrap().settings.spend;
    let teams: Vec<_> =
        spend.teams.iter().map(|team| format!("{} {} {}", team.payer, team.budget.amount, team.per)).collect();
    assert_eq!(teams, ["account x 5.00 week", "partition a 7.00 day"]);
    assert_eq!(spend.calendar.time_zone.iana_name(), Some("Europe/Berlin"));
    let error = load(&text(", time_zone = \"UTC\""), &[]).err().unwrap();
    assert!(error.contains("partition[0].budget.time_zone: another budget has another time zone"), "{error}");
}
