#!/bin/bash
# An exec cloud whose instances are the machines of lab.sh. It is copied into the lab's folder and run there.
#
# DIR/cloud/NAME.json is an instance. DIR/cloud.log gets a line `TIME create|destroy NAME SIZE` for each change.
# While DIR/no-boot exists, instances are only recorded. While DIR/list-nothing exists, none is listed.
set -eu
shopt -s nullglob
dir=$(dirname "$(realpath "$0")")
mkdir -p "$dir/cloud"
request=$(cat)

case $1 in
list)
    [ ! -e "$dir/list-nothing" ] || exec echo '{"instances": []}'
    { flock 9; cat /dev/null "$dir"/cloud/*.json | jq -s '{instances: .}'; } 9<"$dir/cloud"
    ;;
create)
    now=$EPOCHREALTIME
    jq -r '. as $batch | .nodes[] | [.name, .size, (.user_data | @base64), ({id: "i-\(.name)", name, size,
        owner: $batch.owner, state: "running", created: (now | todate), tags: $batch.tags} | tojson)] | join(" ")' \
        <<<"$request" | while read -r name size user_data instance; do
        [ ! -e "$dir/cloud/$name.json" ] || continue
        echo "$now create $name $size" >>"$dir/cloud.log"
        { flock 9; echo "$instance" >"$dir/cloud/$name.json"; } 9<"$dir/cloud"
        [ ! -e "$dir/no-boot" ] || continue
        base64 -d <<<"$user_data" >"$dir/cloud/$name.sh"
        "$dir/lab.sh" boot "$dir" "$name" "$dir/cloud/$name.sh" </dev/null
    done
    jq '{results: [.nodes[] | {name, id: "i-\(.name)"}]}' <<<"$request"
    ;;
destroy)
    for name in $(jq -r '.instances[].name' <<<"$request"); do
        [ -e "$dir/cloud/$name.json" ] || continue
        "$dir/lab.sh" unplug "$dir" "$name"
        echo "$EPOCHREALTIME destroy $name $(jq -r .size "$dir/cloud/$name.json")" >>"$dir/cloud.log"
        flock "$dir/cloud" rm "$dir/cloud/$name.json"
    done
    echo '{}'
    ;;
esac
