//! The default spot policy against "always the cheapest spot size" and "never spot", on bill plus lost work.
//!
//!     cargo bench -p nodetide-sim --bench spot

mod contest;

use self::contest::{LONG, Policy, SHORT, contest};

/// The policy's constants were chosen on others.
const SEEDS: std::ops::Range<u64> = 100..110;

fn main() {
    println!("| Jobs | Harsh pools | nodetide | Cheapest spot | Never spot | Most jobs evicted at once |");
    println!("|---|---|---|---|---|---|");
    for (name, load) in [("Short", SHORT), ("Long", LONG)] {
        for (market, harsh) in [("None", 0.0), ("A third", 1.0 / 3.0), ("Two thirds", 2.0 / 3.0), ("All", 1.0)] {
            let [ours, cheapest, never] = [Policy::Default, Policy::CheapestSpot, Policy::NeverSpot]
                .map(|policy| contest(policy, load, harsh, SEEDS));
            let cells = [ours, cheapest].map(|it| format!("{:.3} + {:.3} = {:.3}", it.bill, it.lost, it.total()));
            let waves = format!("{:.0} against {:.0}", ours.worst_wave, cheapest.worst_wave);
            println!("| {name} | {market} | {} | {:.3} | {waves} |", cells.join(" | "), never.total());
        }
    }
}
