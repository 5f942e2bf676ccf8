#!/bin/sh
# A pretend cloud and scheduler made of files, to show every verb of the exec drivers (docs/exec.md).
# Nothing is bought and nothing runs. `exec.sh submit CPUS SECONDS` queues a pretend job.
#
# To need nothing installed, it picks fields out of its input with grep. In a real script, use a JSON parser.
set -eu
umask 077

toy=${TOY_DIR:-$(dirname "$0")/state/toy}
mkdir -p "$toy/instances" "$toy/nodes" "$toy/waiting" "$toy/running"
cd "$toy"
# nodetide makes several calls at once.
exec 9>lock
flock 9

# Every value of a field in the input, one to a line.
values() { printf '%s\n' "$input" | grep -o "\"$1\":[^,}]*" | sed 's/^[^:]*://; s/"//g'; }
names() { printf '%s\n' "$input" | sed 's/.*"names":\[//; s/\].*//' | tr -d '"' | tr , '\n'; }
# Prints {"KEY":[...]} around the lines of standard input.
reply() { printf '{"%s":[%s]}\n' "$1" "$(paste -s -d , -)"; }

# A node's file holds "STATE CPUS MEMORY", a waiting job's "CPUS SECONDS", a running job's "NODE CPUS END".
free_cpus() {
    read -r _ total _ <"nodes/$1"
    find running -type f -exec cat {} + | awk -v node="$1" -v free="$total" '$1 == node { free -= $2 } END { print free }'
}

schedule() {
    now=$(date +%s)
    find running -type f | while read -r job; do
        read -r _ _ end <"$job"
        if [ "$end" -le "$now" ]; then rm "$job"; fi
    done
    find waiting -type f | sort | while read -r job; do
        read -r cpus seconds <"$job"
        grep -rl ^open nodes | while IFS=/ read -r _ node; do
            if [ "$(free_cpus "$node")" -ge "$cpus" ]; then
                echo "$node $cpus $((now + seconds))" >"running/${job#*/}"
                rm "$job"
                break
            fi
        done
    done
}

set_state() {
    names | while read -r node; do
        if [ -e "nodes/$node" ]; then
            read -r _ capacity <"nodes/$node"
            echo "$1 $capacity" >"nodes/$node"
        fi
    done
    echo '{}'
}

if [ "${1-}" = submit ]; then
    echo "$((${2:?CPUS})) $((${3:?SECONDS}))" >"waiting/$(date +%H%M%S)-$$"
    exit
fi

input=$(cat)
case $1 in
list)
    # A look-up by `ids` may get the whole listing too.
    find instances -type f -exec cat {} + | reply instances
    ;;
create)
    # One call is one batch, of one size.
    size=$(values size | uniq)
    tags=$(printf '%s\n' "$input" | grep -o '"tags":{[^}]*}')
    values name | while read -r node; do
        # The same name again must give the same instance.
        if [ ! -e "instances/$node" ]; then
            printf '{"id":"i-%s","name":"%s","size":"%s","owner":"%s","state":"running","created":"%s",%s}\n' \
                "$node" "$node" "$size" "$(values owner)" "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$tags" >"instances/$node"
            echo "drained $(values cpus | uniq) $(values memory_mib | uniq)" >"nodes/$node"
        fi
        printf '{"name":"%s","id":"i-%s"}\n' "$node" "$node"
    done | reply results
    ;;
destroy)
    values name | while read -r node; do rm -f "instances/$node"; done
    echo '{}'
    ;;
queue)
    schedule
    find waiting -type f | sort | while read -r job; do
        read -r cpus _ <"$job"
        printf '{"id":"%s","cpus":%d,"memory_mib":0}\n' "${job#*/}" "$cpus"
    done | reply jobs
    ;;
nodes)
    schedule
    find nodes -type f | while IFS=/ read -r _ node; do
        read -r state _ memory <"nodes/$node"
        printf '{"name":"%s","state":"%s","jobs":%d,"free":{"cpus":%d,"memory_mib":%d,"gpus":0}}\n' \
            "$node" "$state" "$(grep -rl "^$node " running | wc -l)" "$(free_cpus "$node")" "$memory"
    done | reply nodes
    ;;
open) set_state open ;;
drain) set_state drained ;;
forget)
    names | while read -r node; do rm -f "nodes/$node"; done
    echo '{}'
    ;;
*)
    echo "unknown verb: $1" >&2
    exit 2
    ;;
esac
