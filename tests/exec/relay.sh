#!/bin/sh
# Hands a call to the test process, which plays both the cloud and the cluster, and prints its answer.
set -e
mkfifo "calls/$$"
exec 3<>"calls/$$"
cat >"calls/$$.input"
echo "$$ $1" 1<>calls/bell
read -r code reply <&3
if [ "$code" = 0 ]; then printf '%s\n' "$reply"; else printf '%s\n' "$reply" >&2; fi
exit "$code"
