//! A quote as text or JSON.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, StdoutLock, Write};

use nodetide_planner::{Job, JobReason, Money, Purchase, Quote, counted, with_thousands};
use serde::Serialize;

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
    reason: &'a JobReason,
    message: String,
}

pub fn write_json(out: &mut impl Write, quote: &Quote) -> io::Result<()> {
    let unplaced = unplaced(quote).map(|(job, reason)| Unplaced { id: &job.id, reason, message: reason.to_string() });
    let json = Json { total_price: total_price(quote), create: &quote.purchases, unplaced: unplaced.collect() };
    serde_json::to_writer(EscapedJson(&mut *out), &json)?;
    writeln!(out)
}

pub fn write_text(out: &mut impl Write, quote: &Quote) -> io::Result<()> {
    let waiting = count_jobs(quote.queue.waiting.iter());
    let placed = waiting - count_jobs(unplaced(quote).map(|(job, _)| job));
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
    let reasons = text::by_reason(unplaced(quote).map(|(job, reason)| (job.id.as_str(), reason.to_string())));
    text::write_list(out, "Left waiting", &reasons)
}

fn total_price(quote: &Quote) -> Money {
    quote.purchases.iter().map(|node| node.price).sum()
}

fn unplaced(quote: &Quote) -> impl Iterator<Item = (&Job, &JobReason)> {
    quote.queue.waiting.iter().zip(quote.reasons.iter()).filter(|(_, reason)| !reason.has_place())
}

/// The parts of one job count once, and an array once for each task.
fn count_jobs<'a>(jobs: impl Iterator<Item = &'a Job>) -> usize {
    let mut last = None;
    jobs.filter(|job| last.replace(&job.id) != Some(&job.id)).map(|job| job.count as usize).sum()
}

fn describe(node: &Purchase) -> String {
    let more = if node.jobs.len() > SHOWN { " ..." } else { "" };
    let jobs = if node.jobs.is_empty() {
        String::new()
    } else {
        format!(" ({}{more})", node.jobs[..node.jobs.len().min(SHOWN)].join(" "))
    };
    format!("{} at {}: {}{jobs}", node.size, node.price, node.reason)
}

fn by_size(purchases: &[Purchase]) -> String {
    let mut sizes: BTreeMap<_, (u32, usize)> = BTreeMap::new();
    for node in purchases {
        let (nodes, jobs) = sizes.entry((node.price, &node.size, &node.cloud)).or_default();
        *nodes += 1;
        *jobs += node.jobs.len();
    }
    let rows = sizes.into_iter().map(|((price, size, cloud), (nodes, jobs))| {
        let [size, cloud] = [size, cloud].map(ToString::to_string);
        [size, cloud, nodes.to_string(), jobs.to_string(), format!("{price:.4}"), format!("{:.2}", price * nodes)]
    });
    crate::columns::plain_table(&["Size", "Cloud", "Nodes", "Jobs", "Each", "Per hour"], rows, 2).to_string()
}
