//! Jobs of several tasks.

use std::collections::BTreeSet;

use crate::pool::{Pool, Ran};

const TWO_BY_TWO: &str = "--nodes 2 --tasks-per-node 2";
/// `ask REQUEST` prints the reply. It is for bash, which can name any descriptor.
const ASK: &str = r#"ask() { echo "cmd=$1" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; echo "$reply"; }; "#;

fn run_with_pmi(pool: &Pool, script: &str) -> Ran {
    Ran::of(pool.job(&format!("submit --wait {TWO_BY_TWO} -- bash -c")).arg(format!("{ASK}{script}")))
}

#[test]
#[ignore = "needs mpich and libmpich-dev"]
fn an_mpich_program_reduces_over_two_nodes_of_two_ranks_and_can_abort() {
    for isolation in ["auto", "process-groups"] {
        let pool = Pool::start(isolation);
        pool.compile("mpicc.mpich", "allreduce");
        let printed = pool.ask(&format!("submit --wait {TWO_BY_TWO} ./allreduce")).ok();
        assert_eq!(printed, "4 ranks, 2 on this node, sum 10\n");
        let aborted = pool.ask(&format!("submit --wait {TWO_BY_TWO} ./allreduce abort"));
        aborted.failed(42, &["rank 3 on node test-", "aborted with code 42"]);
    }
}

#[test]
fn ranks_fill_one_node_after_another() {
    let printed = Pool::start("auto").run(TWO_BY_TWO, "echo $PMI_RANK $PMI_SIZE $NODETIDE_NODE").ok();
    let lines: Vec<_> = printed.lines().collect::<BTreeSet<_>>().into_iter().map(|line| line.split_at(4)).collect();
    assert_eq!(lines.iter().map(|line| line.0).collect::<String>(), "0 4 1 4 2 4 3 4 ");
    assert!(lines[0].1 == lines[1].1 && lines[1].1 != lines[2].1 && lines[2].1 == lines[3].1, "{printed}");
}

#[test]
fn ranks_exchange_values_across_a_barrier() {
    let script = r#"
        exec >"said.$PMI_RANK"
        ask "init pmi_version=1 pmi_subversion=1"; ask get_maxes; ask get_appnum
        kvs=$(ask get_my_kvsname); kvs=${kvs##*=}
        ask "put kvsname=$kvs key=k$PMI_RANK value=from-$PMI_RANK"; ask barrier_in
        for key in k3 PMI_process_mapping absent; do ask "get kvsname=$kvs key=$key"; done
        ask finalize"#;
    let pool = Pool::start("auto");
    run_with_pmi(&pool, script).ok();
    let expected = "\
        cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n\
        cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n\
        cmd=appnum rc=0 appnum=0\n\
        cmd=put_result rc=0 msg=success\n\
        cmd=barrier_out rc=0\n\
        cmd=get_result rc=0 msg=success value=from-3\n\
        cmd=get_result rc=0 msg=success value=(vector,(0,2,2))\n\
        cmd=get_result rc=-1 msg=key_not_found value=unknown\n\
        cmd=finalize_ack rc=0\n";
    assert_eq!(pool.read("said.0"), expected);
}

#[test]
fn one_rank_that_fails_aborts_or_deserts_ends_the_others() {
    let pool = Pool::start("auto");
    let cases = [
        ("exit 7", "sleep 600", 7, "exited with code 7"),
        ("ask 'abort exitcode=9'", "sleep 600", 9, "aborted with code 9"),
        ("ask 'init pmi_version=1'", "sleep 600", 125, "without calling MPI_Finalize"),
        ("exit 0", "ask barrier_in", 125, "a rank that had exited"),
        ("ask spawn", "sleep 600", 125, "not supported"),
    ];
    for (last_rank, others, code, message) in cases {
        let script = format!("if [ $PMI_RANK = 3 ]; then {last_rank}; else {others}; fi");
        run_with_pmi(&pool, &script).failed(code, &[message]);
    }
}
