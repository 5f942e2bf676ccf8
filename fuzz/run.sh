#!/usr/bin/env bash
# Coverage-guided fuzzing of every parser, on stable Rust:  fuzz/run.sh [SECONDS_EACH [PART_OF_A_NAME]]
#
# It needs libFuzzer (Debian's libclang-rt-dev, or the archive named by LIBFUZZER) and libstdc++. Only the workspace's
# crates are instrumented. The corpus, the logs and each input that fails go to target/fuzz.
set -euo pipefail

# Cargo calls this script again for each of the workspace's crates.
if [[ -n ${FUZZ_LINK:-} ]]; then
    exec "$@" --cfg fuzzing -Cpasses=sancov-module "-Clink-args=$FUZZ_LINK -lstdc++ -lc" \
        -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
fi

cd "$(dirname "$0")/.."
seconds=${1:-30} wanted=${2:-.}
installed=(/usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer_no_main-"$(uname -m)".a)
library=${LIBFUZZER:-${installed[-1]}}
[[ -e $library ]] || { echo "$0: install libclang-rt-dev, or set LIBFUZZER" >&2; exit 2; }

programs=$(FUZZ_LINK=$library RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/run.sh \
    cargo test --workspace --lib --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

status=0
while read -r program; do
    for test in $("$program" --list --format terse | sed -n "/$wanted/s/\(.*fuzz::.*\): test/\1/p"); do
        folder=target/fuzz/${test//::/-}
        mkdir -p "$folder/corpus"
        options="-max_total_time=$seconds -timeout=10 -max_len=4096 -artifact_prefix=$folder/"
        if FUZZ_CORPUS=$folder/corpus FUZZ_OPTIONS=$options "$program" --exact "$test" --nocapture &>"$folder/log"; then
            echo "$test: $(grep DONE "$folder/log")"
        else
            echo "$test: FAILED, see $folder/log"
            status=1
        fi
    done
done <<<"$programs"
exit $status
