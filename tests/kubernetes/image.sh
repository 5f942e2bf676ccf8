#!/bin/bash
# Builds the Dockerfile on a local base and runs things in the image: image.sh ROOT_FILE_SYSTEM BINARY [TARGET]
#
# To save compiling everything again, the build image's `cargo` and `strip` only copy BINARY.
# Only the target `slurm` needs the network.
set -euo pipefail
root=$1 binary=$2 target=${3:-}
project=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$folder/root" --runroot "$folder/run" "$@"; }
trap 'buildah rm --all >/dev/null; rm -rf "$folder"' EXIT

cat >"$folder/cargo" <<'SH'
#!/bin/sh
test -f Cargo.lock && install -D /prebuilt target/release/nodetide
SH
cat >"$folder/strip" <<'SH'
#!/bin/sh
cp "$3" "$2"
SH
strip -o "$folder/prebuilt" "$binary"

base=$(buildah from scratch)
buildah add -q "$base" "$root" /
buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$base"
buildah commit -q "$base" run-base >/dev/null
builder=$(buildah from run-base)
buildah add -q --chmod 755 "$builder" "$folder/cargo" "$folder/strip" /usr/local/bin/
buildah add -q "$builder" "$folder/prebuilt" /
buildah add -q "$builder" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
buildah commit -q "$builder" build-base >/dev/null

# The OCI format has no health check.
buildah build --format docker --pull-never --build-arg BUILD_IMAGE=build-base --build-arg RUN_IMAGE=run-base \
    ${target:+--target "$target"} -t nodetide "$project" >&2
buildah inspect --type image --format '{{printf "%s" .Config}}' nodetide
container=$(buildah from nodetide)
buildah run "$container" -- sh -ec '
    id
    nodetide demo
    echo demo ended
    nodetide health && exit 1
    NODETIDE__HTTP__LISTEN=127.0.0.1:0 nodetide run &
    timeout 60 sh -c "until nodetide health; do sleep 0.2; done"
    echo healthy
    kill $!
    wait $!' </dev/null
[ "$target" != slurm ] || buildah run "$container" -- sh -c 'command -v squeue scontrol && id'
