//! The answers as sentences.

use nodetide_planner::{Money, counted, with_thousands};

use super::figures::partial;
use super::{Grid, Row, Section};
use crate::replay::answers::Alternative;
use crate::replay::answers::caps::{CapAdvice, Caps};
use crate::replay::answers::commitment::Commitment;
use crate::replay::answers::requests::{HEADROOM, Request, RightSizing};
use crate::replay::format::{money, number, percent, time};
use crate::replay::study::Study;
use crate::replay::summary::Summary;

/// `shown` is how many rows a table may have.
pub fn of(study: &Study, shown: usize) -> Vec<Section> {
    let main = &study.main().summary;
    let savings = [
        study.baseline.as_ref().map(|baseline| self::baseline(baseline, main)),
        study.right_sizing.as_ref().map(|sizing| requests(sizing, main, shown)),
        study.main().commitment.as_ref().map(|commitment| self::commitment(commitment, main)),
        study.spot.as_ref().map(|spot| self::spot(study, spot, main)),
    ];
    let savings = savings.into_iter().flatten().filter(|_| main.jobs_run > 0);
    study.cap_advice.iter().map(|advice| caps(advice, main)).chain(savings).collect()
}

/// The bill of `changed`, and how it compares.
fn outcome(changed: &Alternative, main: &Summary) -> String {
    let bill = money(changed.bill);
    match changed.saving {
        Some(saving) if saving < 0.0 => format!("{bill}, which is {} more{}", percent(-saving), partial(main)),
        Some(saving) => format!("{bill}, which saves {}{}", percent(saving), partial(main)),
        None => {
            let [own, other] = [changed.jobs_run, main.jobs_run].map(with_thousands);
            format!("{bill}, but the two cannot be compared: it runs other jobs ({own} against {other})")
        }
    }
}

fn waits(changed: &Alternative, main: &Summary) -> String {
    format!("The mean wait would be {}, against {}.", time(changed.mean_wait_s), time(main.waits.mean_wait_s))
}

fn baseline(baseline: &Alternative, main: &Summary) -> Section {
    let intro = "A node for each job, kept for ten idle minutes, would cost";
    let share = 1.0 - main.bill.as_f64() / baseline.bill.as_f64().max(f64::MIN_POSITIVE);
    let bill = match (baseline.saving, share < 0.0) {
        (None, _) => format!("{intro} {}.", outcome(baseline, main)),
        (_, is_dearer) => {
            let than = if is_dearer { "more" } else { "less" };
            format!(
                "{intro} {}. nodetide costs {} {than}{}.",
                money(baseline.bill),
                percent(share.abs()),
                partial(main)
            )
        }
    };
    Section::saying("Against a node per job", vec![bill, waits(baseline, main)])
}

fn caps(advice: &CapAdvice, main: &Summary) -> Section {
    let (title, achieved) =
        (format!("Caps for {}", advice.target), number((advice.achieved * 1000.0).floor() / 10.0, 1));
    let mut sentences = vec![match advice.caps {
        Some(_) => format!(
            "Under these caps {achieved}% start in time, the longest wait is {}, and the bill is {}.",
            time(advice.max_wait_s),
            money(advice.bill)
        ),
        None => format!(
            "No caps were found that meet it. Without any, {achieved}% start in time: a job that needs a new node waits for \
             its boot, unless min_nodes keeps one ready."
        ),
    }];
    let left_out = main.jobs - advice.jobs_run;
    sentences
        .extend((left_out > 0).then(|| format!("This leaves out {} that no cap lets run.", counted(left_out, "job"))));
    let lines = |Caps { max_nodes, max_total_price }| {
        format!("[limits]\nmax_nodes = {max_nodes}\nmax_total_price = {max_total_price}")
    };
    Section { code: advice.caps.map(lines), ..Section::saying(&title, sentences) }
}

fn requests(sizing: &RightSizing, main: &Summary, shown: usize) -> Section {
    let rule = format!("the most that like jobs used plus {}", percent(HEADROOM));
    let sentences = [
        sizing
            .memory
            .as_ref()
            .map(|own| format!("With memory requests cut to {rule}, the bill is {}.", outcome(own, main))),
        (sizing.memory_and_cpus.as_ref()).map(|own| {
            format!(
                "With CPUs cut to their mean use as well, and if jobs ran no longer for it, it is {}.",
                outcome(own, main)
            )
        }),
        (sizing.measured < 1.0).then(|| {
            format!("Memory was measured for {} of the jobs. The others keep their requests.", percent(sizing.measured))
        }),
        (sizing.requests.len() > shown).then(|| {
            format!("These are the {shown} most wasteful requests; --json lists all {}.", sizing.requests.len())
        }),
        sizing.requests.is_empty().then(|| "No request is twice as large as it needs to be.".into()),
    ];
    let row = |request: &Request| {
        let gib = |mib: f64| number(mib / 1024.0, 1);
        let or_unknown = |text: Option<String>| text.unwrap_or_else(|| "unknown".into());
        Row::plain([
            if request.group.is_empty() { "(none)".into() } else { request.group.to_string() },
            with_thousands(request.jobs),
            gib(request.memory_mib.into()),
            or_unknown(request.peak_memory_mib.map(|mib| gib(mib.into()))),
            number(request.cpus, 1),
            or_unknown(request.used_cpus.map(|cpus| number(cpus.into(), 1))),
        ])
    };
    let header = vec!["User or step", "Jobs", "GiB asked", "GiB used", "CPUs asked", "CPUs used"];
    let grid = Grid { header, rows: sizing.requests.iter().take(shown).map(row).collect() };
    let sentences = sentences.into_iter().flatten().collect();
    Section { grid: (!grid.rows.is_empty()).then_some(grid), ..Section::saying("Smaller requests", sentences) }
}

fn commitment(commitment: &Commitment, main: &Summary) -> Section {
    let discount = percent(commitment.discount);
    let sentence = if commitment.saves == Money::ZERO {
        format!("At a discount of {discount}, no commitment pays: the pool is empty too much of the time.")
    } else {
        format!(
            "At a discount of {discount}, commit to {} an hour, which covers {} at list prices. That saves {}, or {} of the bill{}.",
            money(commitment.price),
            money(commitment.covers),
            money(commitment.saves),
            percent(commitment.saves.as_f64() / main.bill.as_f64()),
            partial(main)
        )
    };
    Section::saying("A commitment", vec![sentence])
}

fn spot(study: &Study, spot: &Alternative, main: &Summary) -> Section {
    let prices = match study.brief.settings.rules.sizes.iter().any(|size| size.spot) {
        true => "your spot sizes".into(),
        false => format!("spot nodes at a discount of {}", percent(study.brief.spot_discount)),
    };
    let evictions =
        format!("That includes {} and {}.", counted(spot.evictions, "eviction"), counted(spot.restarts, "job restart"));
    let bill = format!("If every job accepted {prices}, the bill would be {}.", outcome(spot, main));
    Section::saying("Spot nodes", vec![bill, evictions, waits(spot, main)])
}
