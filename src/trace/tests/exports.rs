//! `sacct` and Nextflow as they really write. All rows are made up.

use super::*;

const BARS: &str = "JobID|JobName|User|Constraints|Submit|Start|Elapsed|NCPUS|NNodes|ReqMem
201|align|u1||2026-03-02T09:00:00|2026-03-02T09:00:05|00:10:00|4|1|8G
202|sort|u2|zen3|zen4|2026-03-02T09:01:00|2026-03-02T09:01:05|00:05:00|2|1|4G
203|zcat a | wc|u1|zen3|2026-03-02T09:02:00|2026-03-02T09:02:05|00:15:00|8|1|16G
204|index|u2||2026-03-02T09:03:00|2026-03-02T09:03:05|00:01:00|1|1|2G
";
const PIPELINE: &str = "task_id\tprocess\tstatus\tcpus\tmemory\ttime\tsubmit\tcomplete\trealtime\t%cpu\tpeak_rss
1\tTRIM\tCOMPLETED\t2\t4 GB\t1h\t2026-03-02 09:00:00.120\t2026-03-02 09:02:11.000\t2m 5s\t180.5%\t1.5 GB
2\tALIGN\tFAILED\t8\t32 GB\t4h\t2026-03-02 09:02:13.400\t2026-03-02 09:03:00.000\t41.5s\t-\t-
3\tALIGN\tCOMPLETED\t8\t64 GB\t8h\t2026-03-02 09:03:02.000\t2026-03-02 10:05:20.000\t1h 2m 10s\t702.0%\t35.2 GB
4\tREPORT\tCACHED\t1\t2 GB\t-\t-\t-\t-\t-\t-
";

/// Each job as `cpus group`.
fn cpus_and_groups(trace: &Trace) -> Vec<String> {
    let show = |job: &Job| format!("{} {}", job.shape.need.cpus(), job.group.as_deref().unwrap_or("-"));
    trace.jobs.iter().map(|own| show(&own.job)).collect()
}

#[test]
fn a_row_whose_columns_have_moved_is_read() {
    let trace = read(
        "       JobID      User              Submit   Account ElapsedRaw      NCPUS \n\
         ------------ --------- ------------------- --------- ---------- ---------- \n\
         \x20        101        u1 2026-03-02T09:00:00         a        600          4 \n\
         \x20      103_1          u3 2026-03-02T09:02:00         a        900          8 \n\
         \x20      103_2          u3 2026-03-02T09:02:00                  900         16 \n\
         \x20      104        u1 2026-03-02T09:03:00         a         60          1 \n",
    );
    assert_eq!(cpus_and_groups(&trace), ["4 u1", "8 u3", "16 u3", "1 u1"]);
}

#[test]
fn separators_within_values_are_told_from_those_between_them() {
    for separator in ["|", "^", "~~", ",", "\t", "§"] {
        let trace = read(&BARS.replace('|', separator));
        assert_eq!(cpus_and_groups(&trace), ["4 u1", "2 u2", "8 u1", "1 u2"], "{separator}");
    }
    let with_trailing_bars = read(&BARS.replace('\n', "|\n").replace("index", "two\nlines"));
    assert_eq!(cpus_and_groups(&with_trailing_bars), ["4 u1", "2 u2", "8 u1", "1 u2"]);
    let commas = read(&format!("JobID,AllocTRES,Submit,Elapsed\n1,cpu=6,mem=3G,node=3,{NOON},60\n"));
    assert_eq!(commas.jobs[0].job.shape, Shape::new(Resources::new(2, 1024, 0), 3));
}

#[test]
fn a_row_that_can_be_read_in_two_ways_is_never_guessed() {
    let trace = read(&BARS.replace("202|sort|u2", "202|sort|u9"));
    assert_eq!((cpus_and_groups(&trace)[1].as_str(), counts(&trace.assumed)), ("2 -", vec![(4, 2), (1, 3)]));
    let text = format!("JobID|Submit|Elapsed|JobName|NCPUS|Comment\n1|{NOON}|60|a|2|4|b\n");
    assert!(error(&text).contains("can be read in several ways"));
}

#[test]
fn a_file_without_a_header_asks_for_its_columns_and_is_read_with_them() {
    let text = "301|u1|2026-03-02T09:00:00|2026-03-02T09:00:05|600|4|1|8G\n302|u2|2026-03-02T09:01:00|2026-03-02T09:01:05|300|2|1|4G\n";
    assert!(error(text).contains("it has no header") && error(text).contains("--columns"));
    let with = |names: &str, text: &str| {
        let columns: Vec<String> = names.split(',').map(Into::into).collect();
        parse(text, Assumptions { columns: &columns, ..Assumptions::default() }).map_err(|error| format!("{error:#}"))
    };
    let names = "JobID%20,User,Submit,Start,ElapsedRaw,NCPUS,NNodes,ReqMem";
    for text in [text.to_owned(), text.replace('|', "^"), text.replace('|', "  "), text.replace('\n', "|\n")] {
        assert_eq!(cpus_and_groups(&with(names, &text).unwrap()), ["4 u1", "2 u2"], "{text}");
    }
    assert_eq!(with(&format!("{names},State"), text).unwrap_err(), "--columns names 9 fields, but the first row has 8");
    assert!(with("JobID,User,Submit,Start,ElapsedRaw,NCPUS", text).unwrap_err().contains("more cells"));
}

#[test]
fn a_last_line_that_is_cut_off_anywhere_is_reported_and_never_misread() {
    let whole = read(BARS.trim_end());
    assert_eq!((whole.jobs.len(), whole.lost_rows), (4, 0));
    for end in BARS.find("204").unwrap() + 1..BARS.len() - 1 {
        let trace = read(&BARS[..end]);
        assert_eq!((trace.jobs.len(), trace.lost_rows), (3, 1), "{}", &BARS[..end]);
    }
}

#[test]
fn what_a_job_used_comes_from_its_steps() {
    let trace = read(&format!(
        "JobID|Account|Submit|Elapsed|NNodes|NCPUS|ReqMem|TotalCPU|NTasks|MaxRSS\n\
         7|vision|{NOON}|00:01:00|2|8|16G|03:00.000||\n\
         7.batch|vision|{NOON}|00:01:00|1|4||00:00.011|1|10240K\n\
         7.0|vision|{NOON}|00:01:00|2|8||02:59.989|8|100M\n\
         8|vision|{NOON}|00:01:00|1|1|1G|00:00:00||\n"
    ));
    assert_eq!(trace.usage, [Usage { cpus: Some(1.5), memory_mib: Some(400.0) }, Usage::default()]);
    assert_eq!((trace.jobs[0].job.account.as_deref(), trace.lost_rows), (Some("vision"), 0));
}

#[test]
fn json_is_read_in_the_old_and_the_new_spelling() {
    let export = |state: &str, limit: &str, task: &str| {
        format!(
            r#"{{"meta": {{}}, "jobs": [{{"job_id": 9, "array": {{"job_id": 7, "task_id": {task}}}, "user": "ada",
            "state": {{"current": {state}}},
            "time": {{"submission": {NOON_S}, "start": {NOON_S}, "end": 1740830460, "elapsed": 60, "limit": {limit}}},
            "tres": {{"allocated": [{{"type": "cpu", "name": null, "count": 8}}, {{"type": "mem", "count": 4096}},
                {{"type": "energy", "count": null}}, {{"type": "node", "count": 2}},
                {{"type": "gres", "name": "gpu", "count": 2}}, {{"type": "gres", "name": "gpu:a100", "count": 2}}]}},
            "steps": [{{"nodes": {{"count": 2}}, "time": {{"total": {{"seconds": 240, "microseconds": 0}}}},
                "tres": {{"requested": {{"total": [{{"type": "mem", "count": 2097152}}]}}}}}}]}}]}}"#
        )
    };
    let wrapped = |number: u32| format!(r#"{{"set": true, "infinite": false, "number": {number}}}"#);
    let (old, new) = (export(r#""COMPLETED""#, "10", "0"), export(r#"["COMPLETED"]"#, &wrapped(10), &wrapped(0)));
    for text in [&old, &new, &format!("{old}\n{new}")] {
        let trace = read(text);
        assert_eq!(jobs(&trace), [format!("7_0 {NOON_S} 60 2 x 4 CPUs, 2048 MiB, 1 GPU 600 ada")]);
        assert_eq!(trace.usage, [Usage { cpus: Some(2.0), memory_mib: Some(1.0) }]);
    }
    assert!(error(&old[..old.len() - 9]).contains("not the whole output"));
}

#[test]
fn a_nextflow_run_is_a_closed_loop_without_its_cached_tasks() {
    let trace = read(PIPELINE);
    let expected = [
        "1 1772442000.12 125 1 x 2 CPUs, 4096 MiB 3600 TRIM",
        "2 1772442127.52 41.5 1 x 8 CPUs, 32768 MiB 14400 ALIGN",
        "3 1772442171.02 3730 1 x 8 CPUs, 65536 MiB 28800 ALIGN",
    ];
    assert_eq!(jobs(&trace), expected);
    let follows = |job, after, millis| Dependency { job, after: vec![after], delay: Duration::from_millis(millis) };
    assert_eq!(trace.dependencies, [follows(1, 0, 2400), follows(2, 1, 2000)]);
    assert_eq!(trace.usage[..2], [Usage { cpus: Some(1.805), memory_mib: Some(1536.0) }, Usage::default()]);
    assert_eq!((counts(&trace.skipped), trace.lost_rows), (vec![(1, 5)], 0));
}

#[test]
fn a_raw_nextflow_trace_is_read_and_one_without_requests_names_the_fields_to_add() {
    let trace = read(
        "task_id,process,status,cpus,memory,time,submit,complete,realtime,%cpu,peak_rss\n\
         1,TRIM,COMPLETED,2,4294967296,3600000,1772442000120,1772442131000,125000,180.5,1181116006\n\
         2,ALIGN,COMPLETED,8,68719476736,-,1772442133400,1772445870000,3730000,702.0,37795712204\n",
    );
    let expected =
        ["1 1772442000.12 125 1 x 2 CPUs, 4096 MiB 3600 TRIM", "2 1772442127.52 3730 1 x 8 CPUs, 65536 MiB 0 ALIGN"];
    assert_eq!(jobs(&trace), expected);
    let message = error("task_id\thash\tname\tstatus\tsubmit\tduration\trealtime\t%cpu\n");
    assert!(message.contains("lacks cpus, memory: set trace.fields = "), "{message}");
}

#[test]
fn a_trace_keeps_its_real_dates_in_the_given_time_zone() {
    let time_zone = jiff::tz::TimeZone::fixed(jiff::tz::offset(2));
    let first = |text: &str| {
        let trace = parse(text, Assumptions { time_zone: &time_zone, ..Assumptions::default() }).unwrap();
        (trace.jobs[0].at.as_millis() / 1000, trace.is_dated)
    };
    assert_eq!(first(&format!("{CSV}a,{NOON},1,1,1,1,0,,")), (NOON_S - 7200, true));
    assert_eq!(first(&format!("{CSV}a,{NOON_S},1,1,1,1,0,,")), (NOON_S, true));
    assert_eq!(
        first(&format!("; UnixStartTime: {NOON_S}\n1 5 0 9 1 -1 -1 1 -1 -1 1 1 1 1 1 1 1 1")),
        (NOON_S + 5, true)
    );
    assert_eq!(first(&format!("{CSV}a,5,1,1,1,1,0,,")), (ORIGIN.as_millis() / 1000 - 7200 + 5, false));
}

#[test]
fn a_blank_memory_is_assumed_and_counted() {
    let trace = read(&format!("{CSV}a,0,1,1,4,,0,,"));
    assert_eq!((trace.jobs[0].job.shape.need.memory_mib, trace.assumed.rows_with(Assumptions::NO_MEMORY)), (4000, 1));
}

#[test]
fn a_job_keeps_its_partition_and_accepts_spot_only_where_slurm_has_spot_nodes() {
    let size = |partition: usize, name: &str, spot| nodetide_planner::Size {
        partition: Some(partition),
        features: vec![format!("partition={name}").into()],
        spot,
        ..Default::default()
    };
    let sizes = [size(0, "cpu", true), size(0, "cpu", false), size(1, "cheap", true)];
    let row = |(id, name)| format!("{id}|{name}|{NOON}|60|cpu=1,mem=1G,node=1\n");
    let rows: String = ["cpu", "cpu-spot", "cheap", "old"].into_iter().enumerate().map(row).collect();
    let text = format!("JobID|Partition|Submit|ElapsedRaw|AllocTRES\n{rows}");
    let trace = crate::trace::parse(&text, Assumptions { sizes: &sizes, ..Assumptions::default() }).unwrap();
    let show = |shape: &Shape| {
        format!("{} {}", shape.constraint.as_ref().map_or("any".into(), ToString::to_string), shape.spot)
    };
    let shapes: Vec<String> = trace.jobs.iter().map(|own| show(&own.job.shape)).collect();
    assert_eq!(shapes, ["partition=cpu false", "partition=cpu true", "partition=cheap true", "any false"]);
    assert_eq!(trace.assumed.rows(), 1);
}

#[test]
fn an_export_that_cannot_show_gpus_says_so() {
    assert_eq!(read(BARS).assumed.rows_with("has no AllocTRES, so any GPUs are missed"), 4);
}
