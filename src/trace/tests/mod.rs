mod exports;

use std::time::Duration;

use nodetide_planner::{Job, Resources, Shape, Size};
use nodetide_sim::{Dependency, Submission};
use proptest::prelude::*;

use super::row::MAX_SPAN;
use super::*;
use crate::fuzz::seeded;

const CSV: &str = "id,submit,run,nodes,cpus,memory_mib,gpus,limit,group\n";
const SACCT: &str = "JobID|User|Submit|Eligible|Start|Elapsed|Timelimit|State|NNodes|NCPUS|ReqMem|AllocTRES\n";
const NOON: &str = "2025-03-01T12:00:00";
const NOON_S: u64 = 1_740_830_400;

fn try_read(text: &str) -> Result<Trace> {
    parse(text, Assumptions { memory_mib_per_cpu: 1000, ..Assumptions::default() })
}

fn read(text: &str) -> Trace {
    try_read(text).unwrap()
}

fn error(text: &str) -> String {
    format!("{:#}", try_read(text).unwrap_err())
}

/// Each job as `id submit run nodes x need limit group`.
fn jobs(trace: &Trace) -> Vec<String> {
    let show = |Submission { job, at, run }: &Submission| {
        let (limit, group) = (job.limit.map_or(0, |limit| limit.as_secs()), job.group.as_deref().unwrap_or("-"));
        let times = [*at - trace.origin, *run].map(|time| time.as_secs_f64());
        format!("{} {} {} {} x {} {limit} {group}", job.id, times[0], times[1], job.shape.nodes, job.shape.need)
    };
    trace.jobs.iter().map(show).collect()
}

fn counts(tallies: &Tallies) -> Vec<(usize, usize)> {
    tallies.iter().map(|tally| (tally.rows, tally.first_line)).collect()
}

fn sacct_shape(columns: &str, cells: &str) -> Shape {
    read(&format!("JobID|Submit|Elapsed|{columns}\n1|{NOON}|00:01:00|{cells}\n")).jobs[0].job.shape.clone()
}

#[test]
fn a_csv_trace_is_put_in_submit_order() {
    let trace = read(&format!("{CSV}b,9.5,1-01:00:00,2,4,100,1,,\na,3,60,1,0.5,200,0,600,ada\n"));
    assert_eq!(jobs(&trace), ["a 3 60 1 x 0.5 CPUs, 200 MiB 600 ada", "b 9.5 90000 2 x 4 CPUs, 100 MiB, 1 GPU 0 -"]);
}

#[test]
fn dates_are_read_unless_they_can_be_read_in_two_ways() {
    for date in [
        NOON,
        "2025-03-01 12:00",
        "2025-03-01T13:00:00+01:00",
        "01.03.2025 12:00",
        "2025/03/01 12:00:00",
        "1 Mar 2025 12:00:00",
    ] {
        assert_eq!((read(&format!("{CSV}a,{date},1,1,1,1,0,,")).jobs[0].at).as_millis(), NOON_S * 1000, "{date}");
    }
    assert!(error(&format!("{CSV}a,1/3/2025 12:00,1,1,1,1,0,,")).starts_with("line 2: submit `1/3/2025 12:00` is not"));
}

#[test]
fn a_row_that_cannot_be_read_is_counted_with_its_line_and_cause() {
    let trace = read(&format!("{CSV}a,0,1,1,1,1,0,,\nb,0,soon,1,1,1,0,,\nc,0,1,1,1,1,0,,\n"));
    assert_eq!(trace.jobs.len(), 2);
    assert_eq!(trace.skipped.iter().next().unwrap().causes, ["line 3: run `soon` is not a number"]);
}

#[test]
fn a_repeated_row_is_left_out_and_a_reused_id_made_distinct() {
    let trace = read(&format!("{CSV}a,0,1,1,1,1,0,,\na,0,1,1,1,1,0,,\na,5,1,1,1,1,0,,\n"));
    assert_eq!(trace.jobs.iter().map(|own| own.job.id.as_str()).collect::<Vec<_>>(), ["a", "a~2"]);
    assert_eq!((counts(&trace.skipped), counts(&trace.assumed)), (vec![(1, 3)], vec![(1, 4)]));
}

#[test]
fn an_id_that_was_made_distinct_never_meets_one_of_the_traces_own() {
    let rows: String =
        (0..).zip(["a", "a~2", "a", "a", "a~3"]).map(|(at, id)| format!("{id},{at},1,1,1,1,0,,\n")).collect();
    let ids: Vec<_> = read(&format!("{CSV}{rows}")).jobs.into_iter().map(|own| own.job.id).collect();
    assert_eq!(ids, ["a", "a~2", "a~2~2", "a~3", "a~3~2"]);
}

#[test]
fn a_limit_of_centuries_is_none() {
    assert_eq!(read(&format!("{CSV}a,0,1,1,1,1,0,1e30,")).jobs[0].job.limit, None);
}

#[test]
fn traces_that_are_empty_strange_or_past_a_limit_are_refused() {
    let wide: String = (0..101).map(|id| format!("{id},0,1,100000,1,1,0,,\n")).collect();
    for (text, message) in [
        (CSV.to_owned(), "holds no job"),
        ("dear diary".to_owned(), "not sacct output, a Nextflow trace, SWF or a table of jobs"),
        ("id,submit,cpus,memory_mib\n".to_owned(), "the header lacks run"),
        ("JobID|Elapsed|NCPUS\n".to_owned(), "lacks Submit: run sacct with --format="),
        ("JobID|Submit|Elapsed|NCPUS\n1|45729.42|00:01:00|1".to_owned(), "line 2: Submit `45729.42` is not a time"),
        (format!("{CSV}a,0,1,100001,1,1,0,,"), "from 1 to 100000 nodes"),
        (format!("{CSV}{wide}"), "more than 10000000 nodes"),
        (format!("{CSV}a,0,1,1,1,1,0,,\nb,{NOON_S},1,1,1,1,0,,"), "more than 20 years apart"),
        (format!("{CSV}a,{NOON_S}000,1,1,1,1,0,,"), "times are in seconds"),
        ("1 1e30 0 9 1 -1 -1 1 -1 -1 1 1 1 1 1 1 1 1".to_owned(), "times are in seconds"),
        (format!("{CSV}a,0,1e9,1,1,1,0,,"), "longer than a trace may be"),
        (format!("JobID|Submit|Start|End|NCPUS\n1|{NOON}|{NOON}|2106-02-07T06:28:15|1"), "longer than a trace may be"),
    ] {
        assert!(error(&text).contains(message), "{}", error(&text));
    }
}

#[test]
fn a_burst_needs_no_times_and_refuses_a_reused_id() {
    assert_eq!(
        parse_jobs("id,cpus,memory_mib\na,2,100\n").unwrap(),
        [Job::new("a", Shape::new(Resources::new(2, 100, 0), 1))]
    );
    let reused = parse_jobs("id,cpus,memory_mib\na,2,100\nb,1,1\na,1,1\n").unwrap_err();
    assert_eq!(reused.to_string(), "two jobs have the id `a`");
}

#[test]
fn swf_jobs_are_cut_into_nodes_and_the_rest_is_explained() {
    let trace = read(
        "; Computer: a test\n\
         1  0 5 100 40 -1 -1   40 600 2048 1  7 1 -1 -1 1 -1 -1\n\
         2 10 5  -1  2 -1 -1    2 600   -1 5  7 1 -1 -1 1 -1 -1\n\
         3 20 5  30  3 -1 1024 -1  -1   -1 0 -1 1 -1 -1 1 -1 -1\n\
         3 20 5  10  3 -1 1024 -1  -1   -1 2 -1 1 -1 -1 1 -1 -1\n\
         4 30 5  30  2 -1 -1    2  -1   -1 1  8 1 -1 -1 1 -1 -1\n\
         5 40 5\n",
    );
    assert_eq!(
        jobs(&trace),
        ["1 0 100 2 x 20 CPUs, 40 MiB 600 7", "3 20 30 1 x 3 CPUs, 3 MiB 0 -", "4 30 30 1 x 2 CPUs, 2000 MiB 0 8"]
    );
    assert_eq!(counts(&trace.skipped), [(1, 3), (1, 5), (1, 7)]);
    assert_eq!(counts(&trace.assumed), [(1, 2), (1, 6)]);
}

#[test]
fn a_count_of_cores_is_cut_to_what_a_size_can_hold() {
    let sizes = [Size { capacity: Resources::new(16, 4000, 0), ..Size::default() }];
    let trace = parse(
        "1 0 0 9 12 -1 -1 12 -1 -1 1 1 1 1 1 1 1 1",
        Assumptions { memory_mib_per_cpu: 1000, sizes: &sizes, ..Assumptions::default() },
    );
    assert_eq!(trace.unwrap().jobs[0].job.shape, Shape::new(Resources::new(4, 4000, 0), 3));
}

#[test]
fn sacct_steps_and_jobs_that_never_started_are_counted_and_the_others_replayed() {
    let trace = read(&format!(
        "{SACCT}\
         7|ada|{NOON}|{NOON}|{NOON}|1-00:00:01|2-00:00:00|COMPLETED|2|8|16G|cpu=8,gres/gpu=2,mem=16G,node=2\n\
         7.batch||{NOON}|{NOON}|{NOON}|1-00:00:01||COMPLETED|1|4||cpu=4,mem=8G,node=1\n\
         8_1|bo|{NOON}|2025-03-01T12:01:00|2025-03-01T12:02:00|00:10:00|UNLIMITED|RUNNING|1|1|500M|\n\
         8_[2-9]|bo|{NOON}|{NOON}|Unknown|00:00:00|Partition_Limit|PENDING|1|1|500M|\n\
         9|bo|{NOON}|Unknown|None|00:00:00|00:05:00|CANCELLED by 1|1|1|1G|\n\
         10|bo|{NOON}|{NOON}|{NOON}|00:00:00|00:05:00|CANCELLED by 1|1|1|1G|\n\
         11+0|bo|{NOON}|{NOON}|{NOON}|00:00:00|00:05:00|FAILED|1|1|1G|\n"
    ));
    let expected = [
        format!("7 {NOON_S} 86401 2 x 4 CPUs, 8192 MiB, 1 GPU 172800 ada"),
        format!("11+0 {NOON_S} 0 1 x 1 CPU, 1024 MiB 300 bo"),
        format!("8_1 {} 600 1 x 1 CPU, 500 MiB 0 bo", NOON_S + 60),
    ];
    assert_eq!(jobs(&trace), expected);
    assert_eq!((counts(&trace.skipped), counts(&trace.assumed)), (vec![(1, 3), (3, 5)], vec![(1, 4), (2, 4), (1, 4)]));
}

#[test]
fn sacct_in_fixed_columns_is_read_with_its_cut_ids() {
    let trace = read(&format!(
        "JobID           JobName      User              Submit               Start                 End  AllocCPUS     ReqMem \n\
         ------------ ---------- --------- ------------------- ------------------- ------------------- ---------- ---------- \n\
         123456789_1+  two words       ada {NOON} {NOON} 2025-03-01T12:00:30          2      100Mc \n\
         123456789_1+      batch           {NOON} {NOON} 2025-03-01T12:00:30          2            \n\
         123456789_1+  two words       ada {NOON} {NOON} 2025-03-01T12:00:30          2      100Mc \n"
    ));
    let expected = ["123456789_1+", "123456789_1+~2"].map(|id| format!("{id} {NOON_S} 30 1 x 2 CPUs, 200 MiB 0 ada"));
    assert_eq!(jobs(&trace), expected);
    assert_eq!(counts(&trace.skipped), [(1, 4)]);
}

#[test]
fn every_spelling_of_memory_comes_to_an_amount_per_node() {
    let spellings = [
        ("4000Mc", 16_000),
        ("1.50Gc", 6144),
        ("4Gn", 4096),
        ("16G", 8192),
        ("4000", 2000),
        ("2048K", 1),
        ("0.50T", 262_144),
        ("8gb", 4096),
        ("0n", 4000),
        ("0?", 4000),
        ("", 4000),
    ];
    for (text, mib) in spellings {
        assert_eq!(
            sacct_shape("NNodes|NCPUS|ReqMem", &format!("2|8|{text}")),
            Shape::new(Resources::new(4, mib, 0), 2),
            "{text}"
        );
    }
}

#[test]
fn gpus_are_counted_once_however_they_are_listed() {
    for (column, cell) in [
        ("AllocTRES", "gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G"),
        ("ReqTRES", "gres/gpu:a100=3,gres/gpu:v100=1"),
        ("AllocGRES", "gpu:4"),
        ("ReqGRES", "gpu:k80:2"),
    ] {
        assert_eq!(sacct_shape(&format!("NNodes|NCPUS|{column}"), &format!("2|2|{cell}")).need.gpus, 2, "{cell}");
    }
    assert_eq!(sacct_shape("AllocTRES", "billing=9,cpu=6,mem=3G,node=3"), Shape::new(Resources::new(2, 1024, 0), 3));
}

fn cell() -> impl Strategy<Value = String> {
    prop_oneof![20 => "[1-9]000000", 1 => "-?[0-9]{1,22}", 1 => "[0-9:.eGKcn+=é_\\[-]{1,8}", 1 => "1e(9|99|999)"]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_row_of_any_format_becomes_a_sound_job_or_is_counted(
        rows in prop::collection::vec(prop::collection::vec(cell(), 18), 1..12),
        format in prop::sample::select(vec![(CSV, 9, ","), (SACCT, 12, "|"), ("; Version: 2\n", 18, " ")]),
    ) {
        let (header, width, separator) = format;
        // Only the times in a row of sacct need be large.
        let fit = |(place, cell): (usize, &String)| if header == SACCT && (2..5).contains(&place) { cell.clone() } else { cell.replace("000000", "") };
        let body: String = rows.iter().map(|row| row[..width].iter().enumerate().map(fit).collect::<Vec<_>>().join(separator) + "\n").collect();
        if let Ok(trace) = try_read(&format!("{header}{body}")) {
            prop_assert_eq!(trace.jobs.len() + trace.skipped.rows(), rows.len());
            for Submission { job, run, .. } in trace.jobs {
                prop_assert!(job.shape.nodes > 0 && job.shape.need.millicpus > 0 && run <= MAX_SPAN);
            }
        }
    }
}

#[test]
fn a_dependent_job_is_dated_from_the_end_of_the_last_job_before_it() {
    let header = "id,submit,run,cpus,memory_mib,account,after\n";
    let trace = read(&format!("{header}c,5,1,1,1,lab,a b\na,0,30,1,1,,\nb,10,10,1,1,,\n"));
    assert_eq!(jobs(&trace)[2], "c 35 1 1 x 1 CPU, 1 MiB 0 -");
    assert_eq!(trace.jobs[2].job.account.as_deref(), Some("lab"));
    assert_eq!(trace.dependencies, [Dependency { job: 2, after: vec![0, 1], delay: Duration::from_secs(5) }]);
    for (rows, message) in [
        ("a,0,1,1,1,,x", "no job that could be read has that id"),
        ("a,0,1,1,1,,\na,9,1,1,1,,\nb,0,1,1,1,,a", "several jobs have that id"),
        ("a,0,1,1,1,,b\nb,0,1,1,1,,a", "forms a circle"),
    ] {
        assert!(error(&format!("{header}{rows}")).contains(message), "{rows}");
    }
}
