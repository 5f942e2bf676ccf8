//! Seeded storms of jobs, faults and crashes, under the default policy and tight caps.

use fastrand::Rng;
use nodetide_planner::Job;

use crate::lab::*;

const CALLS: [Call; 10] = [
    Call::List(0),
    Call::LookUp(0),
    Call::Create(0),
    Call::Destroy(0),
    Call::Queue,
    Call::Nodes,
    Call::Open,
    Call::Drain,
    Call::Release,
    Call::Forget,
];

fn random_fault(call: Call, random: &mut Rng) -> Fault {
    let delay = SECOND * random.u32(1..40);
    let mut faults = vec![Fault::Fail, Fault::LoseReply, Fault::Hang, Fault::Slow(delay), Fault::SlowReply(delay)];
    match call {
        // A look-up is the last word, so it may fail but not lie.
        Call::LookUp(_) => {}
        Call::List(_) => faults.extend([Fault::Empty, Fault::Lag(delay)]),
        Call::Create(_) => faults.extend([
            Fault::Late(delay),
            Fault::Quota(random.usize(0..4)),
            Fault::FailBoot("small"),
            Fault::refuse(RefusalKind::Throttled),
            Fault::refuse(RefusalKind::Capacity),
        ]),
        _ => faults.push(Fault::Empty),
    }
    random.choice(faults).unwrap()
}

fn storm(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut lab = Lab::with(|settings| {
        settings.rules.scaling.idle_timeout = None;
        settings.rules.limits.max_nodes = 5;
        settings.rules.limits.max_total_price = price(8);
    });
    for _ in 0..60 {
        match random.u32(0..20) {
            0 => lab.start(),
            1..10 => {
                let call = random.choice(CALLS).unwrap();
                lab.inject(call, random_fault(call, &mut random), random.usize(1..4));
            }
            _ => {
                let job = Job { priority: random.i64(0..3), ..job(random.u32(1..=4), random.u32(1..=2)) };
                lab.submit(job, SECOND * random.u32(1..400));
            }
        }
        lab.run(SECOND * random.u32(1..120));
    }
    lab.heal();
    lab.settle();
}

#[test]
fn the_promises_hold_through_storms_of_faults_and_crashes() {
    for seed in 0..100 {
        println!("seed {seed}");
        storm(seed);
    }
}
