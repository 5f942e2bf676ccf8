#!/bin/sh
# Stands where nodetide looks for squeue or scontrol, as DIR/bin/NAME. Beside a lab it runs the real tool there, and
# with NODETIDE_RECORD set keeps what it printed in DIR/recorded. Without a lab it prints what was kept.
set -eu
dir=${0%/bin/*} tool=${0##*/}
[ ! -e "$dir/lab.sh" ] || [ -n "${NODETIDE_RECORD+set}" ] || exec "$dir/lab.sh" run "$dir" "$tool" "$@"
file=$dir/recorded/$(echo "$tool $*" | sed -E 's/ --(all|details|oneliner|local|noconvert|sort=i)//g; s/[^a-z0-9]+/-/g').txt
format=${SQUEUE_FORMAT2:-:no mark}
mark=${format##*:}

if [ ! -e "$dir/lab.sh" ]; then
    sed "s/<END>/$mark/" "$file" | tr '\t' '\037'
    exit
fi
output=$(mktemp -p "$dir")
"$dir/lab.sh" run "$dir" "$tool" "$@" >"$output"
cat "$output"
case "$*" in update* | delete* | requeue*) file=/dev/null ;; esac
# Past times move far back, so that they are past on any clock.
sed -E "s/$mark/<END>/; s,$dir,/lab,g; s/\b[12][0-9]{9}\b/1000000000/g; s/ OS=Linux [^=]* / OS=Linux 6.1 #1 SMP /" "$output" |
    tr '\037' '\t' >"$file"
rm "$output"
