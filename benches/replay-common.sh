# shellcheck shell=bash
# What replay.sh and plan.sh share. They set `bench` first.
export LC_ALL=C
python=${PYTHON:-python3}
if [[ -z ${NODETIDE:-} ]]; then
    root=$(dirname "${BASH_SOURCE[0]}")/..
    cargo build --release --quiet --manifest-path "$root/Cargo.toml"
    NODETIDE=${CARGO_TARGET_DIR:-$root/target}/release/nodetide
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# timed OUTPUT ARGUMENT...: runs nodetide, and prints its seconds of wall and CPU time and its peak MiB.
timed() {
    "$python" - "$NODETIDE" "$@" <<'PYTHON'
import resource, subprocess, sys, time
binary, output, *arguments = sys.argv[1:]
with open(output, "w") as file:
    began = time.perf_counter()
    subprocess.run([binary, *arguments], stdout=file, check=True)
    wall = time.perf_counter() - began
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{wall:.3f} {used.ru_utime + used.ru_stime:.3f} {used.ru_maxrss / 1024:.0f}")
PYTHON
}

# referee VERB WORKLOAD RESULT FIELD...: prints these fields of the referee's verdict.
referee() {
    local verdict
    verdict=$(PYTHONPATH=${bench:?} "$python" -B -m referee "$1" "$2" "$3") || return
    "$python" -c 'import json, sys; print(*map(json.loads(sys.argv[1]).get, sys.argv[2:]))' "$verdict" "${@:4}"
}
