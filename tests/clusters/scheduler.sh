#!/bin/sh
# A scheduler for the exec cluster driver, whose state is two folders of small files. Beside the driver's verbs it has
# the test's: `boot NAME CPUS`, `unplug NAME`, `hold NAME REASON`, `submit CPUS` and `finish`.
#
# nodes/NAME holds "STATE CPUS [REASON]", and jobs/ID "CPUS [NODE]". Each CPU comes with 100 MiB.
set -eu
mkdir -p nodes jobs

each() { find "$1" -type f | sort | cut -d/ -f2; }
names() { grep -o '"names":[^]]*' | cut -d[ -f2 | tr -d '"' | tr , '\n'; }
list() { printf '"%s":[%s]' "$1" "$(paste -s -d , -)"; }
resources() { printf '"cpus":%d,"memory_mib":%d,"gpus":0' "$1" $(($1 * 100)); }
jobs_on() { grep -rl " $1\$" jobs || true; }
used_cpus() { jobs_on "$1" | xargs -r cat | awk '{ sum += $1 } END { print sum + 0 }'; }
job() { printf '"id":"%s",%s,"limit_s":600,"group":"ann","account":"vision"' "$1" "$(resources "$2")"; }

set_state() {
    read -r _ cpus _ <"nodes/$1"
    echo "$2 $cpus ${3-}" >"nodes/$1"
}

for id in $(each jobs); do
    for name in $(each nodes); do
        read -r need node <"jobs/$id"
        read -r state cpus _ <"nodes/$name"
        if [ -z "$node" ] && [ "$state" = open ] && [ $(($(used_cpus "$name") + need)) -le "$cpus" ]; then
            echo "$need $name" >"jobs/$id"
        fi
    done
done

case $1 in
boot) echo "drained $3" >"nodes/$2" ;;
unplug) set_state "$2" down ;;
hold) set_state "$2" held "$3" ;;
submit) echo "$2" >"jobs/$(($(each jobs | wc -l) + 1))" ;;
finish) grep -rl ' ' jobs | xargs rm ;;
queue)
    for id in $(each jobs); do
        read -r need node <"jobs/$id"
        [ -n "$node" ] || echo "{$(job "$id" "$need")}"
    done | list jobs | sed 's/^/{/; s/$/,/'
    for id in $(each jobs); do
        read -r need node <"jobs/$id"
        [ -z "$node" ] || echo "{$(job "$id" "$need"),\"started\":\"2026-01-01T00:00:00Z\",\"on\":[\"$node\"]}"
    done | list running | sed 's/$/}/'
    ;;
nodes)
    for name in $(each nodes); do
        read -r state cpus reason <"nodes/$name"
        printf '{"name":"%s","state":"%s","reason":"%s","jobs":%d,"free":{%s},"allocatable":{%s}}\n' \
            "$name" "$state" "$reason" "$(jobs_on "$name" | wc -l)" \
            "$(resources $((cpus - $(used_cpus "$name"))))" "$(resources "$cpus")"
    done | list nodes | sed 's/.*/{&}/'
    ;;
open | drain)
    for name in $(names); do
        grep -q ^held "nodes/$name" || set_state "$name" "$(echo "$1" | sed s/drain/drained/)"
    done
    echo '{}'
    ;;
forget)
    request=$(cat)
    for name in $(echo "$request" | names); do
        rm -f "nodes/$name"
        case $request in *'"lost":true'*) jobs_on "$name" | xargs -r sed -i 's/ .*//' ;; esac
    done
    echo '{}'
    ;;
esac
