//! Output that a real Slurm is hard to coax into. tests/slurm has recordings and the real thing.

use nodetide_planner::Resources;
use nodetide_pool::ClusterNodeState::{Down, Drained, Faulty, Held, Open};
use proptest::prelude::*;

use super::accounting::Accounting;
use super::node::Node;
use super::request::{REQUEST_COLUMNS, Request};
use super::rows::RowFormat;
use super::setup::Reservations;
use super::text::SEPARATOR;

fn node(state: &str, tail: &str) -> Node {
    let line = format!(
        "NodeName=n CPUAlloc=0 CPUTot=4 Gres=gpu:t4:2(S:0) GresUsed=gpu:t4:0(IDX:N/A) OS=Linux 6.1 RealMemory=900 \
         AllocMem=0 MemSpecLimit=100 State={state} TmpDisk=7 Weight=1 Owner=N/A {tail}\n"
    );
    Node::all(&line).unwrap().remove(0)
}

#[test]
fn a_nodes_state_follows_from_its_flags_and_whose_reason_it_has() {
    let cases = [
        ("IDLE+PLANNED+SOMETHING_NEW", "", Open),
        ("IDLE+DRAIN+DYNAMIC_NORM", "", Drained),
        ("IDLE+DRAIN", "Comment=no Reason=here", Drained),
        ("MIXED+DRAIN", "Reason=nodetide: retiring [root@5]", Drained),
        ("IDLE+DRAIN", "Reason=debugging State=IDLE [ann@5]", Held),
        ("DOWN+NOT_RESPONDING", "Reason=new disk [ann@5]", Held),
        ("IDLE+REBOOT_REQUESTED", "", Held),
        ("IDLE+DRAIN", "Reason=Kill task failed [root@5]", Faulty),
        ("IDLE+DRAIN+INVALID_REG", "Reason=gres/gpu count reported lower than configured (0 < 2) [slurm@5]", Faulty),
        ("DOWN", "Reason=Node unexpectedly rebooted [slurm@5]", Faulty),
        ("DOWN+DRAIN+REBOOT_ISSUED", "Reason=Reboot ASAP : reboot issued [root@5]", Held),
        ("DOWN+DRAIN+NOT_RESPONDING", "Reason=Reboot ASAP : reboot issued : reboot timed out [root@5]", Faulty),
        ("DOWN+NOT_RESPONDING", "Reason=new kernel : reboot issued : reboot timed out [ann@5]", Faulty),
        ("IDLE+DYNAMIC_NORM", "AvailableFeatures=nodetide", Faulty),
        ("IDLE+DYNAMIC_NORM", "AvailableFeatures=nodetide Partitions=cloud", Open),
        ("ALLOCATED+DYNAMIC_NORM", "AvailableFeatures=nodetide Partitions=cloud", Faulty),
        ("ALLOCATED+NOT_RESPONDING", "", Down),
        ("DOWN+DYNAMIC_NORM", "Reason=Not responding [slurm@5]", Down),
    ];
    for (flags, tail, state) in cases {
        assert_eq!(node(flags, tail).state(), state, "{flags} {tail}");
    }
}

#[test]
fn a_reserved_node_has_no_room_and_a_completing_one_has_work() {
    assert_eq!(node("IDLE", "").free(), Resources { scratch_mib: 7, ..Resources::new(4, 800, 2) });
    let reserved = node("IDLE+RESERVED", "");
    assert_eq!((reserved.free(), reserved.capacity), (Resources::NONE, node("IDLE", "").free()));
    assert!(!node("ALLOCATED", "").shows_work(), "no CPU is allocated");
    assert!(node("IDLE+COMPLETING+DRAIN", "").shows_work());
}

#[test]
fn output_that_is_not_a_listing_is_not_an_empty_one() {
    assert!(Node::all("No nodes in the system\n").unwrap().is_empty());
    assert!(Node::all("NodeName=n CPUAlloc=0 CPUT").is_err());
    assert!(Node::all("{\"nodes\": []}").is_err());

    let format = RowFormat::new(1);
    let whole = listing(&format, &["a"]);
    assert_eq!(format.rows(&whole).unwrap().len(), 1);
    for broken in ["", &whole[..whole.len() - 3], &whole.replacen("MinTime", "", 1)] {
        assert!(format.rows(broken).is_err(), "{broken:?}");
    }
}

#[test]
fn a_job_on_nodes_that_cannot_be_read_or_on_too_many_fails_the_listing() {
    let format = RowFormat::new(1);
    let running_on = |nodes: &str, jobs| {
        let output = listing(&format, &["a"]);
        let (heading, row) = output.split_once('\n').unwrap();
        let row = row.replacen("0\x1f0\x1f0", &format!("0\x1fR\x1f{nodes}"), 1);
        format
            .rows(&format!("{heading}\n{}", row.repeat(jobs)))
            .map(|rows| rows[0].nodes().len())
            .map_err(|error| error.message)
    };
    assert_eq!(running_on("n[1-3]", 1), Ok(3));
    assert_eq!(running_on("n[1-", 1), Err("`squeue` printed unreadable nodes for job 0: n[1-".into()));
    assert!(running_on("n[1-99999]", 21).unwrap_err().contains("more than 2000000 jobs or nodes"));
}

/// A heading, and for each account a job whose id is its place.
fn listing(format: &RowFormat, accounts: &[&str]) -> String {
    let heading = format.columns.replace([':', ','], "");
    let (_, end) = format.columns.rsplit_once(':').unwrap();
    let between = format!("{SEPARATOR}0").repeat(heading.matches(SEPARATOR).count() - 1);
    let rows = accounts.iter().enumerate().map(|(id, account)| format!("{id}{between}{SEPARATOR}{account}{end}\n"));
    rows.fold(format!("{heading}\n"), |text, row| text + &row)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn text_in_one_row_never_reaches_another(odd in "(\n|\x1f|\x1e|\x1e1\n|PD|[0-9|é])*") {
        let format = RowFormat::new(0x5eed_cafe);
        let output = listing(&format, &["before", &odd, "after"]);
        let rows = format.rows(&output).unwrap();
        let read: Vec<_> = rows.iter().map(|row| (row.id, Request::parse(row.request).unwrap().account)).collect();
        prop_assert_eq!(read, [("0", "before".into()), ("1", odd.into()), ("2", "after".into())]);
    }

    #[test]
    fn no_request_overflows(
        fields in prop::collection::vec("0|1|4294967295|gres/gpu:4294967295|cpu=99P,mem=99P,node=9", REQUEST_COLUMNS.len()),
        numbers in prop::collection::vec("0|3|4294967295", 3),
    ) {
        let mut fields = fields;
        for (column, number) in ["UserID", "MinMemory", "MinTmpDisk"].into_iter().zip(numbers) {
            fields[REQUEST_COLUMNS.iter().position(|&name| name == column).unwrap()] = number;
        }
        let request = Request::parse(&fields.join(&SEPARATOR.to_string())).unwrap();
        prop_assert!(request.need(request.min_nodes(), request.memory_is_per_cpu().unwrap_or(true)).cpus() >= 1);
    }

    #[test]
    fn no_record_panics(text in "(\n|QOS=|ClusterName=|NodeName=|ReservationName=| GrpTRES=| UserName=| Nodes=|[=(){}\\[,9é ]){0,16}") {
        let _ = (Accounting::parse(&text), Node::all(&text), Reservations::parse(&text));
    }
}
