//! The daemon's memory stays flat, however long it runs.

use nodetide_planner::{Job, Resources, Shape};

use crate::lab::*;

/// What the daemon frees when it ends after `days` of jobs, with some faults and ever new shapes, groups and limits.
fn bytes_held_after(days: u32) -> i64 {
    let mut lab = Lab::with(|settings| {
        settings.rules.scaling.idle_timeout = None;
        (settings.polling.queue, settings.polling.nodes) = (Some(SECOND * 30), Some(SECOND * 30));
    });
    lab.stride = HOUR;
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..days * 24 * 6 {
        for memory in [512, 1024, 2048, random.u32(1..4096)] {
            let need = Resources::new(random.u32(1..=4), memory, 0);
            let (group, limit) = (Some(round.to_string().into()), Some(SECOND * random.u32(600..100_000)));
            lab.submit(Job { group, limit, ..Job::new("", Shape::new(need, 1)) }, SECOND * random.u32(1..600));
        }
        let call = random.choice([Call::Create(0), Call::Destroy(0), Call::Drain, Call::Forget]).unwrap();
        lab.inject(call, Fault::LoseReply, 1);
        lab.run(MINUTE * 10);
    }
    lab.finish_jobs();
    -allocation_counter::measure(|| lab.crash()).bytes_current
}

/// What it learns takes more than ten days to fill its tables.
#[test]
fn a_month_takes_no_more_memory_than_its_first_twenty_days() {
    let (early, late) = (bytes_held_after(20), bytes_held_after(30));
    println!("the daemon holds {early} bytes after 20 days, and {late} after 30");
    assert!(early > 0 && late < early + early / 8, "{early} bytes grew to {late}");
}
