//! The manual's tables of config keys, against what the code takes.

use std::collections::BTreeSet;

use nodetide::settings::{CloudDriver, ClusterDriver, Config};
use toml::{Table, Value, toml};

const CONFIG: &str = include_str!("../../docs/config.md");
const LAUNCH: &str = include_str!("../../docs/launch.md");
const REAL_CLOUDS: [(&str, &str); 4] = [
    ("ec2", include_str!("../../docs/ec2.md")),
    ("gce", include_str!("../../docs/gce.md")),
    ("azure", include_str!("../../docs/azure.md")),
    ("openstack", include_str!("../../docs/openstack.md")),
];

/// A key, and what its row says under "Default".
type Row = (String, String);

/// The text between backticks.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// From the tables of keys in `text`. Of one with a column of drivers, only `driver`'s rows.
fn rows(text: &str, driver: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    for table in text.split("\n\n").filter(|table| table.starts_with('|')) {
        let lines: Vec<Vec<&str>> = table.lines().map(|line| line.split('|').map(str::trim).collect()).collect();
        let column = |name| lines[0].iter().position(|heading| heading.starts_with(name));
        let (Some(key), Some(default)) = (column("Key"), column("Default")) else { continue };
        let mut is_wanted = true;
        for cells in &lines[2..] {
            is_wanted = column("Driver").and_then(|at| quoted(cells[at]).next()).map_or(is_wanted, |own| own == driver);
            // As in `"1m"`; ec2 `"5m"`.
            let is_own = |part: &&str| part.starts_with(driver) || part.starts_with("real") && is_real(driver);
            let mut defaults = cells[default].split("; ");
            let (usual, own) = (defaults.next().unwrap(), defaults.find(is_own));
            let default = own.map_or(usual, |own| &own[own.find('`').unwrap()..]);
            rows.extend(quoted(cells[key]).filter(|_| is_wanted).map(|key| (key.to_owned(), default.to_owned())));
        }
    }
    rows
}

fn is_real(driver: &str) -> bool {
    REAL_CLOUDS.iter().any(|(real, _)| *real == driver)
}

fn section(heading: &str, driver: &str) -> Vec<Row> {
    rows(CONFIG.split("\n## ").find(|section| section.starts_with(heading)).unwrap(), driver)
}

/// A config with only the keys that it must have.
fn smallest(cluster: &str, cloud: &str) -> Value {
    let mut own = match cloud {
        "exec" => toml!(command = ["x"]),
        "ec2" => toml!(image = "ami-1" region = "r-1"),
        "gce" => toml!(image = "i" project = "p" zones = ["a-b-c"]),
        "openstack" => toml!(image = "i" project = "p" region = "r" network = "n"),
        "azure" => toml! {
            image = "a:b:c:1" subscription = "s" resource_group = "g" location = "l" ssh_key = "ssh-"
            subnet = "/subscriptions/s/subnets/n"
        },
        _ => Table::new(),
    };
    own.extend(toml!(name = "c" driver = cloud size = [{ name = "s", cpus = 1, memory = "1GiB", price = 1 }]));
    let cluster = if cluster == "exec" { toml!(driver = "exec" command = ["x"]) } else { toml!(driver = cluster) };
    let limits = toml!(max_nodes = 1 max_total_price = 1 budget = { amount = 1, per = "day" });
    toml!(name = "a" limits = limits cluster = cluster cloud = [own]).into()
}

/// Everything that the config comes to once `edit` has changed the table at `path`, or why it is refused.
fn load(config: &Value, path: &[&str], edit: impl FnOnce(&mut Table)) -> Result<String, String> {
    let mut config = config.clone();
    let table = path.iter().fold(&mut config, |value, &part| {
        let inner = value.as_table_mut().unwrap().entry(part).or_insert(Table::new().into());
        if inner.is_array() { &mut inner[0] } else { inner }
    });
    edit(table.as_table_mut().unwrap());
    let config = Config::parse("config", &toml::to_string(&config).unwrap()).map_err(|error| error.to_string())?;
    let cluster = match &config.cluster {
        ClusterDriver::Local(local) => format!("{local:?}"),
        ClusterDriver::Slurm(slurm) => format!("{slurm:?}"),
        ClusterDriver::Kubernetes(kubernetes) => format!("{kubernetes:?}"),
        ClusterDriver::Exec(script) => format!("{:?}", script.timeout),
    };
    let cloud = match &config.clouds[0] {
        CloudDriver::Local(local) => format!("{local:?}"),
        CloudDriver::Exec { script, .. } => format!("{:?}", script.timeout),
        CloudDriver::Real(real) => {
            let spec = real.launch.spec_of_type("s");
            let switches = [spec.public_ip, spec.efa, spec.gvnic, spec.secure_boot].map(Option::unwrap_or_default);
            format!("{:?}", (&real.own, &real.launch.common, spec.extras(), switches))
        }
    };
    let Config { settings, state_dir, http, log, all_jobs_take_spot, .. } = config;
    Ok(format!("{:?}", (settings, state_dir, http.listen, log, all_jobs_take_spot, cluster, cloud)))
}

/// `inner` are the tables within this one that have a section of their own.
fn check(config: &Value, path: &[&str], rows: &[Row], inner: &[&str]) {
    let with = |key: &str, value: Value| load(config, path, |table| drop(table.insert(key.into(), value)));
    let refusal = with("odd", 1.into()).unwrap_err();
    let accepted: BTreeSet<&str> = quoted(refusal.split_once("expected").unwrap().1).collect();
    let documented: BTreeSet<&str> = rows.iter().map(|(key, _)| key.as_str()).chain(inner.iter().copied()).collect();
    assert_eq!(documented, accepted, "the keys of {path:?} in {config}");

    // A driver's own page has the last word.
    for (key, default) in documented.iter().filter_map(|key| rows.iter().rfind(|row| row.0 == *key)) {
        let without = load(config, path, |table| drop(table.remove(key)));
        assert_eq!(without.is_err(), default == "required", "{key} of {path:?} is {default}: {without:?}");
        if let Some(value) = default.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')?.parse().ok()) {
            assert_eq!(with(key, value), without, "{key} of {path:?} is said to be {default} by default");
        }
    }
}

#[test]
fn the_tables_that_every_config_has() {
    let config = smallest("slurm", "exec");
    let plain = ["scaling", "polling", "alerts", "http", "log"];
    check(
        &config,
        &[],
        &section("Top level", "any"),
        &[&plain[..], &["limits", "cluster", "cloud", "partition", "account", "schedule"]].concat(),
    );
    for table in plain {
        check(&config, &[table], &section(&format!("`[{table}]`"), "any"), &[]);
    }
    let (budget, limits): (Vec<Row>, Vec<Row>) =
        section("`[limits]`", "any").into_iter().partition(|row| row.0.contains('.'));
    let budget: Vec<Row> = budget.into_iter().map(|(key, default)| (key.replace("budget.", ""), default)).collect();
    check(&config, &["limits"], &limits, &[]);
    check(&config, &["limits", "budget"], &budget, &[]);
    check(&config, &["cloud", "size"], &section("Sizes", "any"), &[]);
}

#[test]
fn each_clusters_keys() {
    for (cluster, cloud) in [("slurm", "exec"), ("kubernetes", "exec"), ("exec", "exec"), ("local", "local")] {
        check(&smallest(cluster, cloud), &["cluster"], &section("`[cluster]`", cluster), &[]);
    }
}

#[test]
fn each_clouds_keys() {
    for driver in ["exec", "local"] {
        check(&smallest(driver, driver), &["cloud"], &section("`[[cloud]]`", driver), &["size"]);
    }
    let launch = |heading| LAUNCH.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    // Every real cloud reads these, so that it can say which its driver does not take.
    let of_some = launch("Keys of some clouds").lines().filter_map(|row| row.split('|').nth(1)).flat_map(quoted);
    let inner =
        Vec::from_iter(of_some.filter_map(|key| key.split(' ').next()).chain(["size", "override", "reservation"]));
    for (driver, page) in REAL_CLOUDS {
        let pages = [include_str!("../../docs/clouds.md"), launch("Keys of every cloud"), page];
        let all = [section("`[[cloud]]`", driver), pages.iter().flat_map(|page| rows(page, driver)).collect()];
        check(&smallest("slurm", driver), &["cloud"], &all.concat(), &inner);
    }
}
