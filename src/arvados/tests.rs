use std::time::Duration;

use nodetide_planner::{Money, Resources};
use proptest::prelude::*;

use super::{Import, import};
use crate::fuzz::seeded;
use crate::settings::{ClusterDriver, Config};

const SITE: &str = include_str!("node-manager.ini");
const ONE_SIZE: &str = "[Size small]\ncores = 2\nram = 1000\nprice = 0.25\n";

fn imported(text: &str) -> (Import, Config) {
    let import = import("old.ini", text, "site").unwrap();
    let config = Config::parse("new.toml", &import.config).unwrap();
    (import, config)
}

fn refusal(text: &str) -> String {
    format!("{:#}", import("old.ini", text, "site").err().unwrap())
}

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

#[test]
fn limits_paces_and_windows_carry_over() {
    let (_, config) = imported(SITE);
    let (rules, polling) = (&config.settings.rules, config.settings.polling);
    assert_eq!((rules.limits.min_nodes, rules.limits.max_nodes, rules.limits.max_total_price), (1, 12, money("4.5")));
    assert_eq!(rules.scaling.shutdown_windows, [3240, 330, 30].map(Duration::from_secs));
    assert_eq!((rules.scaling.consecutive_idle_count, rules.scaling.boot_timeout), (3, Duration::from_mins(30)));
    assert_eq!(
        [polling.queue, polling.nodes, polling.cloud],
        [2500, 20_000, 20_000].map(Duration::from_millis).map(Some)
    );
    assert_eq!([polling.max_backoff, polling.stale_after, polling.watchdog], [240, 900, 600].map(Duration::from_secs));
    assert_eq!(config.http.listen, Some("127.0.0.1:8990".parse().unwrap()));
    assert_eq!((&*config.log.level, config.log.file), ("warn", Some("/var/log/zzzzz/node-manager.log".into())));
}

#[test]
fn two_sections_on_one_type_are_two_sizes_with_the_memory_they_had() {
    let sizes = imported(SITE).1.settings.rules.sizes;
    let capacity = Resources { scratch_mib: 32_000, ..Resources::new(2, 7600, 0) };
    let summary: Vec<_> =
        sizes.iter().take(2).map(|size| (&*size.name, size.capacity, size.price, size.spot)).collect();
    assert_eq!(
        summary,
        [("m4.large", capacity, money("0.1"), false), ("m4.large.spot", capacity, money("0.03"), true)]
    );
    assert!(sizes[0].has_feature("instancetype=m4.large") && !sizes[1].has_feature("instancetype=m4.large"));
}

#[test]
fn a_size_whose_memory_or_price_is_unknown_is_never_bought() {
    let (import, config) = imported(SITE);
    let caps: Vec<_> = config.settings.rules.sizes.iter().map(|size| size.max_nodes).collect();
    assert_eq!(caps, [None, None, Some(0)]);
    assert!(import.to_do.iter().any(|line| line.contains("memory and price of c5.4xlarge")), "{:?}", import.to_do);
}

#[test]
fn exactly_the_keys_left_out_are_listed() {
    let (import, _) = imported(SITE);
    let keys: Vec<&str> = import.left_out.iter().map(|line| line.split_once(':').unwrap().0).collect();
    let expected = "[DEFAULT] site, [Daemon] node_stale_after, [Daemon] max_node, [Manage] ManagementToken, \
        [Logging] pykka, [Arvados] host, [Arvados] token, [Cloud Credentials] key, [Cloud Credentials] secret, \
        [Cloud List] tag_cluster, [Cloud Create] ping_host";
    assert_eq!(keys.join(", "), expected);
}

#[test]
fn the_provider_becomes_its_driver() {
    let config = imported(SITE).1;
    assert_eq!(config.settings.clouds[0].place, "ec2 eu-west-1");
    assert_eq!(config.settings.rules.sizes[1].instance_type.as_deref(), Some("m4.large"));
    for (sections, place, line) in [
        ("ec2\n[Cloud Create]\nsecurity_groups = sg-1, sg-2", "ec2 us-east-1", r#"security_groups = ["sg-1", "sg-2"]"#),
        ("GCE\n[Cloud Credentials]\nproject = p\ndatacenter = asia-east1-b", "gce p asia-east1", r#"["asia-east1-b"]"#),
        (
            "azure\n[Cloud Credentials]\nsubscription_id = s\nregion = East US\n[Cloud Create]\nex_network = n",
            "azure s my-group eastus",
            "/virtualNetworks/n/subnets/default",
        ),
        ("dummy", "exec", "TODO: write cloud.sh"),
    ] {
        let (import, config) = imported(&format!("{ONE_SIZE}[Cloud]\nprovider = {sections}"));
        assert_eq!(config.settings.clouds[0].place, place);
        assert!(import.config.contains(line), "{}", import.config);
    }
}

#[test]
fn keys_left_unset_mean_what_they_meant_there() {
    let (_, config) = imported(ONE_SIZE);
    let rules = &config.settings.rules;
    assert_eq!((rules.limits.max_nodes, rules.sizes[0].spot, config.http.listen), (1, false, None));
    assert_eq!(imported(&format!("{ONE_SIZE}[Manage]\nport = -1")).1.http.listen, None);
}

#[test]
fn no_price_cap_becomes_one_that_max_nodes_cannot_pass() {
    let (_, config) = imported(&format!("[Daemon]\nmax_nodes = 8\nmax_total_price = 0\n{ONE_SIZE}"));
    assert_eq!(config.settings.rules.limits.max_total_price, money("2"));
}

#[test]
fn the_cluster_is_slurm_unless_slurm_was_not_in_use() {
    let is_slurm = |text| matches!(imported(&format!("{ONE_SIZE}{text}")).1.cluster, ClusterDriver::Slurm(_));
    assert!(is_slurm(""));
    assert!(is_slurm("[Daemon]\ndispatcher = slurm\n[Arvados]\nslurm_queue = no"));
    assert!(!is_slurm("[Arvados]\nslurm_queue = no"));
}

#[test]
fn refusals_name_the_place_and_no_value() {
    assert_eq!(refusal(""), "old.ini has no [Size NAME] section, and a config needs at least one size");
    assert_eq!(refusal("[Size a]\nprice = 1"), "old.ini: [Size a] has no `cores`");
    assert_eq!(refusal("[Size \u{1b}c]"), "old.ini: [Size \u{fffd}c] has no `cores`");
    assert_eq!(refusal("[Size a]\ncores = hunter2"), "old.ini:2: [Size a] cores: expected a whole number above 0");
    assert_eq!(refusal("[Arvados]\ntoken =\nhunter2\n"), "old.ini:3: expected `key = value` or a section");
    assert_eq!(refusal("[Size a]\ncores = %(cores)s"), "old.ini:2: [Size a] cores: its %(key)s parts never end");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    assert_eq!(refusal(&"\n".repeat(10_001)), "old.ini has more than 10000 lines");
    assert_eq!(refusal(&"#".repeat(10_001)), "old.ini:1: the line is longer than 10000 bytes");
}

#[test]
fn spelling_and_line_ends_do_not_matter() {
    let retyped = SITE.replace(" = ", ": ").replace("max_nodes", "MAX_NODES").replace("[Daemon]", "[daemon]");
    for text in [retyped.replace('\n', "\r\n"), retyped.replace('\n', "\r"), retyped.replace('\n', "\n  ")] {
        assert_eq!(imported(&text).0.config, imported(SITE).0.config);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_damage_to_the_file_panics_or_shows_a_secret(at in 0..SITE.len(), cut in 0..4usize, put in "[ -~\n\té]{0,4}") {
        let text = format!("{}{put}{}", &SITE[..at], SITE.get(at + cut..).unwrap_or_default());
        let shown = match import("old.ini", &text, "site") {
            Ok(import) => [import.config, import.left_out.concat(), import.to_do.concat()].concat(),
            Err(error) => format!("{error:#}"),
        };
        prop_assert!(!shown.contains("hunter2"), "{shown}");
    }

    #[test]
    fn usable_memory_is_exactly_the_ram_that_was_written(ram in 1..4_000_000u32, percent in 1..=100u32) {
        let scaling = f64::from(percent) / 100.0;
        let (_, config) = imported(&format!("[Daemon]\nnode_mem_scaling = {scaling}\n[Size a]\ncores = 1\nram = {ram}"));
        prop_assert_eq!(config.settings.rules.sizes[0].capacity.memory_mib, ram);
    }
}
