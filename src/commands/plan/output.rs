//! A quote as text or JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, StdoutLock, Write};

use nodetide_planner::{Job, JobReason, Money, Name, Purchase, Quote, counted, with_thousands};
use serde::Serialize;

use crate::columns::plain_table;
use crate::replay::text;
use crate::terminal::EscapedJson;

/// Up to this many nodes are shown one by one, and as many jobs of each.
const SHOWN: usize = 20;

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

#[derive(Serialize)]
struct Json<'a> {
    total_price: Money,
    create: &'a [Purchase],
    unplaced: Vec<Unplaced<'a>>,
}

#[derive(Serialize)]
struct Unplaced<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<&'a str>,
    reason: &'a JobReason,
    message: String,
}

pub fn write_json(out: &mut impl Write, quote: &Quote) -> io::Result<()> {
    let unplaced = unplaced(quote).map(|(job, reason)| Unplaced {
        id: &job.id,
        account: job.account.as_deref(),
        reason,
        message: reason.to_string(),
    });
    let json = Json { total_price: total_price(quote), create: &quote.purchases, unplaced: unplaced.collect() };
    serde_json::to_writer(EscapedJson(&mut *out), &json)?;
    writeln!(out)
}

pub fn write_text(out: &mut impl Write, quote: &Quote) -> io::Result<()> {
    let accounts = by_account(quote);
    let [waiting, placed] = [0, 1].map(|column| accounts.values().map(|counts| counts[column]).sum::<usize>());
    match quote.purchases.len() {
        0 => write!(out, "Would buy nothing.")?,
        nodes => write!(out, "Would buy {} at {} an hour.", counted(nodes, "node"), total_price(quote))?,
    }
    writeln!(out, " Of {}, {} would have a place.", counted(waiting, "waiting job"), with_thousands(placed))?;
    match quote.purchases.len() {
        0 => {}
        1..=SHOWN => text::write_list(out, "Nodes", &quote.purchases.iter().map(describe).collect::<Vec<_>>())?,
        _ => writeln!(out, "\n{}", by_size(&quote.purchases))?,
    }
    write_accounts(out, accounts)?;
    let reasons = text::by_reason(unplaced(quote).map(|(job, reason)| (job.id.as_str(), reason.to_string())));
    text::write_list(out, "Left waiting", &reasons)
}

fn total_price(quote: &Quote) -> Money {
    quote.purchases.iter().map(|node| node.price).sum()
}

fn unplaced(quote: &Quote) -> impl Iterator<Item = (&Job, &JobReason)> {
    quote.queue.waiting.iter().zip(quote.reasons.iter()).filter(|(_, reason)| !reason.has_place())
}

fn describe(node: &Purchase) -> String {
    let more = if node.jobs.len() > SHOWN { " ..." } else { "" };
    let jobs = if node.jobs.is_empty() {
        String::new()
    } else {
        format!(" ({}{more})", node.jobs[..node.jobs.len().min(SHOWN)].join(" "))
    };
    format!("{} at {}: {}{jobs}", size_of(node), node.price, node.reason)
}

/// With its partition, if it has one.
fn size_of(node: &Purchase) -> String {
    node.partition.as_ref().map_or_else(|| node.size.to_string(), |partition| format!("{} in {partition}", node.size))
}

fn by_size(purchases: &[Purchase]) -> String {
    let mut sizes: BTreeMap<_, (u32, usize, &Purchase)> = BTreeMap::new();
    for node in purchases {
        let key = (&node.partition, node.price, &node.size, &node.cloud);
        let (nodes, jobs, _) = sizes.entry(key).or_insert((0, 0, node));
        *nodes += 1;
        *jobs += node.jobs.len();
    }
    let rows = sizes.into_values().map(|(nodes, jobs, node @ Purchase { cloud, price, .. })| {
        let (each, all) = (format!("{price:.4}"), format!("{:.2}", *price * nodes));
        [size_of(node), cloud.to_string(), nodes.to_string(), jobs.to_string(), each, all]
    });
    plain_table(&["Size", "Cloud", "Nodes", "Jobs", "Each", "Per hour"], rows, 2).to_string()
}

/// For each account, how many jobs wait and how many of them have a place. A job's first part speaks for it.
fn by_account(quote: &Quote) -> BTreeMap<Option<&Name>, [usize; 2]> {
    let (mut accounts, mut last) = (BTreeMap::<_, [usize; 2]>::new(), None);
    for (job, reason) in quote.queue.waiting.iter().zip(quote.reasons.iter()) {
        if last.replace(&job.id) != Some(&job.id) {
            let [waiting, placed] = accounts.entry(job.account.as_ref()).or_default();
            *waiting += job.count as usize;
            *placed += if reason.has_place() { job.count as usize } else { 0 };
        }
    }
    accounts
}

/// Those with the most jobs left waiting come first.
fn write_accounts(out: &mut impl Write, accounts: BTreeMap<Option<&Name>, [usize; 2]>) -> io::Result<()> {
    if accounts.keys().all(Option::is_none) {
        return Ok(());
    }
    let mut accounts = Vec::from_iter(accounts);
    accounts.sort_by_key(|(_, [waiting, placed])| Reverse(waiting - placed));
    let rows = accounts.iter().take(SHOWN).map(|&(name, [waiting, placed])| {
        [name.map_or("(no account)".to_owned(), Name::to_string), with_thousands(waiting), with_thousands(placed)]
    });
    writeln!(out, "\n{}", plain_table(&["Account", "Jobs", "With a place"], rows, 1))?;
    if accounts.len() > SHOWN {
        writeln!(out, "and {} more", accounts.len() - SHOWN)?;
    }
    Ok(())
}
