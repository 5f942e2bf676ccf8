//! A config of ours, made from Arvados Node Manager's.

mod cloud;
mod ini;
mod left_out;
mod sizes;
#[cfg(test)]
mod tests;
mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, ensure};
use nodetide_planner::Money;
use toml::Value;

use crate::settings::{Config, DEFAULT_NODE_MEM_SCALING};
use crate::table::printable;
use ini::Ini;

pub struct Import {
    /// TOML that loads.
    pub config: String,
    /// Each key that was not carried over, and why.
    pub left_out: Vec<String>,
    pub to_do: Vec<String>,
}

/// `label` names `text` in errors, and `name` becomes the pool's.
pub fn import(label: &str, text: &str, name: &str) -> Result<Import> {
    let ini = Ini::parse(label, text)?;
    let sizes = sizes::read(&ini)?;
    ensure!(!sizes.is_empty(), "{label} has no [Size NAME] section, and a config needs at least one size");
    let node_mem_scaling = ini.take("Daemon", "node_mem_scaling", values::fraction)?;
    let node_mem_scaling = node_mem_scaling.unwrap_or(DEFAULT_NODE_MEM_SCALING);

    let mut draft = Draft::default();
    draft.set("name", name);
    draft.set("state_dir", "state");
    limits(&ini, &mut draft, sizes::dearest(&sizes))?;
    scaling(&ini, &mut draft, node_mem_scaling)?;
    polling(&ini, &mut draft)?;
    http(&ini, &mut draft)?;
    log(&ini, &mut draft)?;
    cluster(&ini, &mut draft)?;
    cloud::write(&ini, &mut draft)?;
    sizes.iter().for_each(|size| size.write(&mut draft, node_mem_scaling));

    Config::parse("the new config", &draft.text)?;
    Ok(Import { config: draft.text, left_out: ini.untaken().map(left_out::describe).collect(), to_do: draft.to_do })
}

fn limits(ini: &Ini<'_>, draft: &mut Draft, dearest: Money) -> Result<()> {
    let max_nodes = ini.take("Daemon", "max_nodes", values::count)?.unwrap_or(1);
    let min_nodes = ini.take("Daemon", "min_nodes", values::count)?.unwrap_or(0);
    let max_total_price = ini.take("Daemon", "max_total_price", values::money)?.filter(|&cap| cap > Money::ZERO);
    draft.table("[limits]");
    draft.set("max_nodes", max_nodes);
    if max_total_price.is_none() {
        draft.remind(
            "choose max_total_price: there was no cap, so it is max_nodes times the highest price given".into(),
        );
    }
    draft.set("max_total_price", max_total_price.unwrap_or(dearest * max_nodes).as_f64());
    if min_nodes > max_nodes {
        draft.remind(format!("min_nodes was {min_nodes}, and is lowered to max_nodes"));
    }
    draft.set("min_nodes", min_nodes.min(max_nodes));
    Ok(())
}

fn scaling(ini: &Ini<'_>, draft: &mut Draft, node_mem_scaling: f64) -> Result<()> {
    draft.table("[scaling]");
    draft.set("node_mem_scaling", node_mem_scaling);
    let idle_count = ini.take("Daemon", "consecutive_idle_count", values::count)?;
    draft.set_some("consecutive_idle_count", idle_count.map(|count| count.max(1)));
    draft.set_some("boot_timeout", period(ini, "boot_fail_after")?.map(spelled));
    if let Some(windows) = ini.take("Cloud", "shutdown_windows", values::windows)? {
        draft.comment("The windows suit hourly billing. If you pay by the second, delete both of these lines.");
        draft.set("shutdown_windows", windows.into_iter().map(spelled).collect::<Vec<_>>());
        draft.set("idle_timeout", "0s");
    }
    Ok(())
}

fn polling(ini: &Ini<'_>, draft: &mut Draft) -> Result<()> {
    draft.table("[polling]");
    draft.comment(r#"Without a period each poller is on "auto", and sets its own pace."#);
    let poll_time = period(ini, "poll_time")?;
    for (ours, its) in
        [("queue", "wishlist_poll_time"), ("nodes", "nodelist_poll_time"), ("cloud", "cloudlist_poll_time")]
    {
        draft.set_some(ours, period(ini, its)?.or(poll_time).map(spelled));
    }
    for (ours, its) in [("max_backoff", "max_poll_time"), ("stale_after", "poll_stale_after"), ("watchdog", "watchdog")]
    {
        draft.set_some(ours, period(ini, its)?.map(spelled));
    }
    Ok(())
}

fn http(ini: &Ini<'_>, draft: &mut Draft) -> Result<()> {
    let address = ini.take("Manage", "address", values::address)?.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let listen = ini.take("Manage", "port", values::port)?.flatten().map(|port| SocketAddr::new(address, port));
    draft.table("[http]");
    if listen.is_some() && !address.is_loopback() {
        draft.remind("set [http] token_file: outside loopback, /status.json needs a token".into());
    }
    draft.set("listen", listen.map_or("off".to_owned(), |listen| listen.to_string()));
    Ok(())
}

fn log(ini: &Ini<'_>, draft: &mut Draft) -> Result<()> {
    draft.table("[log]");
    draft.set("level", ini.take("Logging", "level", values::level)?.unwrap_or("info"));
    draft.set_some("file", ini.take("Logging", "file", values::text)?.filter(|file| file != "/dev/stderr"));
    Ok(())
}

fn cluster(ini: &Ini<'_>, draft: &mut Draft) -> Result<()> {
    let drains_slurm = ini.take("Daemon", "dispatcher", values::text)?.is_some_and(|name| name == "slurm");
    let reads_slurm = ini.take("Arvados", "slurm_queue", values::flag)?.unwrap_or(true);
    draft.table("[cluster]");
    if drains_slurm || reads_slurm {
        draft.remind("prepare Slurm for nodes that join by themselves, as docs/slurm.md describes".into());
        draft.set("driver", "slurm");
    } else {
        draft.remind("write cluster.sh for your scheduler, as docs/exec.md describes: Slurm was not in use".into());
        draft.set("driver", "exec");
        draft.set("command", vec!["./cluster.sh"]);
    }
    Ok(())
}

/// Zero means "not set".
fn period(ini: &Ini<'_>, key: &str) -> Result<Option<Duration>> {
    Ok(ini.take("Daemon", key, values::seconds)?.filter(|period| !period.is_zero()))
}

fn spelled(duration: Duration) -> String {
    match duration.as_secs() {
        // In years and months, a long window would no longer look like the number that was written.
        seconds @ 60.. if seconds % 60 == 0 && duration.subsec_millis() == 0 => format!("{}m", seconds / 60),
        _ => humantime::format_duration(duration).to_string(),
    }
}

/// TOML with comments.
#[derive(Default)]
struct Draft {
    text: String,
    to_do: Vec<String>,
}

impl Draft {
    fn table(&mut self, header: &str) {
        self.text += &format!("\n{header}\n");
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.text += &format!("{key} = {}\n", value.into());
    }

    fn set_some(&mut self, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    fn comment(&mut self, text: &str) {
        self.text += &format!("# {}\n", printable(text));
    }

    fn remind(&mut self, what: String) {
        self.comment(&format!("TODO: {what}"));
        self.to_do.push(what);
    }
}
