#!/bin/bash
# How soon 1,000 nodes are requested from each fake cloud, and how often a pool at rest lists one.
# Arguments go to cargo, such as --release.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --quiet "$@" --workspace --test ec2 --test clouds --test promises -- \
    --include-ignored --nocapture --test-threads 1 a_thousand_nodes a_pool_at_rest | grep -o 'measured: .*' | cut -d' ' -f2-
