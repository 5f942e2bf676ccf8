#!/bin/bash
# Installs the last commit as a user would, from git and from the packaged crates, and runs `demo` with each.
#
# It builds the debug profile in the checkout's build folder, so after `cargo test` only our own crates are compiled.
set -euo pipefail
cd "$(dirname "$0")/.."
CARGO_BUILD_BUILD_DIR=$(cargo metadata --format-version 1 --no-deps | sed 's/.*"build_directory":"\([^"]*\)".*/\1/')
# Cargo takes what it built from one git checkout for current in any other. So the commit goes into a harmless setting
# of the planner, on which our other crates depend.
units=$((0x$(git rev-parse HEAD | cut -c -7) + 256))
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_BUILD_BUILD_DIR CARGO_INCREMENTAL=0 CARGO_TARGET_DIR=$scratch/target
# A repository of its own, since the checkout may be shallow or on no branch.
git archive --prefix clone/ HEAD | tar -x -C "$scratch"
cd "$scratch"
git init -q --initial-branch main clone
git -C clone add --all --force
git -C clone -c user.name=test -c user.email=test@example.invalid -c commit.gpgSign=false commit -qm 'The last commit'

# Takes the folder to install in, and where from.
install_and_run() {
    cargo install --locked --debug --root "$@" \
        --config profile.dev.package.nodetide-actors.opt-level=0 \
        --config profile.dev.package.nodetide-planner.opt-level=0 \
        --config profile.dev.package.nodetide-pool.opt-level=0 \
        --config profile.dev.package.nodetide-sim.opt-level=0 \
        --config "profile.dev.package.nodetide-planner.codegen-units=$units"
    # Nothing that was unpacked may be needed at run time.
    rm -rf crates
    "$1/bin/nodetide" demo | tee demo.txt
    grep -q 'All jobs succeeded' demo.txt
}

(cd clone && cargo package --workspace --exclude nodetide-fuzz --locked --no-verify --quiet)
mkdir crates
for crate in target/package/*.crate; do
    name=$(basename "${crate%-*}")
    mkdir "crates/$name"
    tar -xf "$crate" -C "crates/$name" --strip-components 1
    cmp "crates/$name/LICENSE-MIT" clone/LICENSE-MIT
    cmp "crates/$name/LICENSE-APACHE" clone/LICENSE-APACHE
    [ ! -e "crates/$name/tests" ]
    [ ! -e "crates/$name/fuzz" ]
done
grep -qx '\[profile.release\]' crates/nodetide/Cargo.toml

# The unpacked libraries stand in for the registry's.
for part in actors drivers local planner pool sim; do
    printf '[patch.crates-io.nodetide-%s]\npath = "../nodetide-%s"\n' $part $part
done >>crates/nodetide/Cargo.toml
cargo update --manifest-path crates/nodetide/Cargo.toml --workspace --offline

install_and_run from-crates --path crates/nodetide
install_and_run from-git --git "file://$scratch/clone"
