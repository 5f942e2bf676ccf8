//! Fuzz targets for what Slurm's tools print.

use nodetide_planner::{Constraint, Queue, Resources, Size};

use super::constraint::FeatureRequest;
use super::needs::Needs;
use super::node::Node;
use super::request::{Details, Request};
use super::rows::RowFormat;
use super::setup::{Setup, SetupListing};
use super::text::Config;
use super::{arrays, check, hostlist, queue};
use crate::fuzz::fuzz;

/// Every kind of record that `scontrol` prints.
const SETUP: &str = "\
SelectTypeParameters = CR_CORE_MEMORY
MaxNodeCount = 100
NodeName=n1 CPUAlloc=1 CPUTot=4 AvailableFeatures=a,b Gres=gpu:t4:2(S:0) GresUsed=gpu:(null):1(IDX:0) RealMemory=900 \
AllocMem=0 State=IDLE+DRAIN TmpDisk=7 Weight=1 Partitions=p Reason=nodetide: x [root@5]
PartitionName=p QoS=q MaxNodes=9 MaxTime=1-00:00:00 MinNodes=0 NodeSets=s PriorityTier=2 State=UP
ReservationName=r Nodes=n[1-2] Flags=FLEX State=ACTIVE
LicenseName=l Total=2
ClusterName=c Account=a UserName=u(0) Partition= GrpTRES=cpu=8(0),node=N(0) MaxJobs=2(0) MaxTRESPN=cpu=4
ClusterName=c Account=a UserName= ParentAccount=root(1) GrpWall=60(1.5)
QOS=q(1) MaxWallPJ=90 u(0)={MaxJobsPU=3(0) MaxTRESPU=gres/gpu=2(0)}
";
/// With tabs between the columns.
const ROWS: &str = "\
1\tPD\t\tn1\t1\t1,4-20:2%5\tN/A\t9\t5\tN/A\t(null)\tResources\t(null)\tu\t0\tp\tr\tl:1\t1:00:00\t0:00\tcpu=4,mem=8G,node=2\t2\t4\t0\t1\t1\t\
2048M\t0\tOK\t*\tgres:gpu:t4:1\tN/A\tN/A\tcpu=1\tN/A\tgres/gpu:9\t[a|b]&c*1\tq\ta
2\tR\tn[1-2]\t\t2\tN/A\t2\t9\t5\t6\t(null)\tNone\tnodetide: x\tu\t0\tp\t\t\tUNLIMITED\t\tcpu=1\t1\t1\t1\t1\t1\t1G\t0\tNO\t2\t\t\t\t\t\t\t\tq\ta";

fn sizes() -> [Size; 1] {
    [Size { capacity: Resources::new(8, 16_000, 2), ..Size::default() }]
}

fn listing(text: &str) -> Option<SetupListing> {
    let [config, partitions, reservations, licenses, accounting] = [text; 5].map(str::to_owned);
    let nodes = Node::all(text).ok()?;
    Some(SetupListing { config: Config(config), partitions, nodes, reservations, licenses, accounting })
}

/// As the reader does it, but for the calls.
fn read_queue(listing: &SetupListing, rows: &str) -> Option<Queue> {
    let (format, setup) = (RowFormat::new(1), Setup::new(listing, &sizes()));
    let heading = format.columns.replace([':', ','], "");
    let output = format!("{heading}\n{}\x1e1\n", rows.replace('\t', "\x1f").replace('\n', "\x1e1\n"));
    let rows = arrays::by_record(format.rows(&output).ok()?);
    let throttles = [("1", 5)].into_iter().collect();
    arrays::merged(&rows, &throttles);
    let needs = |text| Request::parse(text).map_or_else(Needs::unreadable, |own| Needs::new(&own, None, &setup));
    let all_needs: Vec<Needs> = rows.iter().map(|row| needs(row.request)).collect();
    let queue = queue::build(&rows.iter().zip(&all_needs).collect::<Vec<_>>(), &throttles, &Queue::default(), 10);
    assert!(queue.waiting.iter().all(|job| job.count > 0 && job.shape.nodes > 0), "{queue:?}");
    Some(queue)
}

#[test]
fn squeue() {
    assert!(
        read_queue(&listing(SETUP).unwrap(), ROWS).unwrap().waiting[0].shape.need.gpus > 0,
        "the example is understood"
    );
    fuzz(&[ROWS], |rows| drop(read_queue(&listing(SETUP).unwrap(), rows)));
}

#[test]
fn scontrol() {
    fuzz(&[SETUP, "JobId=1 NumNodes=1-2 NtasksPerTRES=2 MinMemoryCPU=1G"], |text| {
        Details::parse(text);
        let Some(listing) = listing(text) else { return };
        for node in &listing.nodes {
            node.trouble();
            assert!(node.capacity.holds(node.free()));
        }
        check::findings(&listing, &sizes(), 10);
        read_queue(&listing, ROWS);
    });
}

#[test]
fn hostlists() {
    fuzz(&["a,b[1-3,07]x[0-1],c"], |text| {
        let names = hostlist::expand(text).unwrap_or_default();
        assert!(names.iter().all(|name| !name.is_empty() && !name.contains('[')));
    });
}

#[test]
fn constraints() {
    fuzz(&["a&(b|c),d", "[(a&b)*2&c*1]", "[a|b]"], |text| {
        let wanted = FeatureRequest::parse(text, &|name| Constraint::Has(name.into())).unwrap_or_default();
        assert!(wanted.each.is_none_or(|each| each.is_met(&|_| true) && !each.is_met(&|_| false)));
    });
}
