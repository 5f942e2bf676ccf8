//! `nodes`, `jobs`, `spend`, `trace`, `events` and `explain`.

use std::io::{self, Write};

use anyhow::Result;

use super::Console;
use super::tables::{write_jobs, write_nodes, write_table};
use crate::http::{Days, EventRow, Share, Spend, word};
use crate::journal::Grouping;
use crate::table::printable;

impl Console {
    pub async fn nodes(&self) -> Result<()> {
        self.show(&self.client.nodes(u32::MAX).await?.items, |out, nodes| write_nodes(out, nodes))
    }

    pub async fn jobs(&self) -> Result<()> {
        self.show(&self.client.jobs(None, u32::MAX).await?.items, |out, jobs| write_jobs(out, jobs))
    }

    pub async fn spend(&self, days: &Days, by: Option<Grouping>) -> Result<()> {
        self.show(&self.client.spend(days, by).await?, |out, spend| write_spend(out, spend, by))
    }

    pub async fn csv(&self, name: &str, days: &Days, by: Option<Grouping>) -> Result<()> {
        Ok(io::stdout().write_all(self.client.csv(name, days, by).await?.as_bytes())?)
    }

    pub async fn explain(&self, id: &str) -> Result<()> {
        self.show(&self.client.explanation(id).await?, |out, answer| writeln!(out, "{}", printable(&answer.text)))
    }

    pub async fn events(&self, limit: u32, follow: bool) -> Result<()> {
        let latest = self.client.events(limit.max(1)).await?.items;
        self.show_each(latest.iter().take(limit as usize).rev(), write_event)?;
        if follow {
            let last = latest.first().map_or(0, |event| event.id);
            self.client.follow(last, |event| self.show(&event, write_event)).await?;
        }
        Ok(())
    }
}

fn write_event(out: &mut impl Write, event: &EventRow) -> io::Result<()> {
    let what = event.state.clone().unwrap_or_else(|| event.kind.replace('_', " "));
    writeln!(out, "{:.0}  {what:15}  {}: {}", event.at, printable(&event.subject), printable(&event.message))
}

fn write_spend(out: &mut impl Write, spend: &Spend, by: Option<Grouping>) -> io::Result<()> {
    let Spend { total, from, until, without_jobs, .. } = spend;
    writeln!(out, "{total:.2} spent from {from:.0} to {until:.0}; {without_jobs:.2} of it on nodes without a job")?;
    let asked = by.map(|by| word(by).to_uppercase());
    let lists = match asked.as_deref().zip(spend.lines.as_ref()) {
        Some(only) => vec![only],
        None => vec![
            ("CLOUD", &spend.by_cloud),
            ("SIZE", &spend.by_size),
            ("PARTITION", &spend.by_partition),
            ("ACCOUNT", &spend.by_account),
            ("GROUP", &spend.by_group),
            ("DAY", &spend.by_day),
        ],
    };
    for (title, shares) in lists.into_iter().filter(|(_, shares)| !shares.is_empty()) {
        let row = |share: &Share| [share.name.clone(), format!("{:.2}", share.spent)];
        writeln!(out)?;
        write_table(out, &[title, "SPENT"], shares.iter().map(row), 1)?;
    }
    Ok(())
}
