#!/bin/sh
# The example plugin, unless a test has left a fault beside the link to this file.
here=${0%/*}
[ -e "$here/fault" ] || exec "$(cat "$here/python")" -S "$here/example.py"
. "$here/fault"
id=0
while read -r request; do
    id=$((id + 1))
    case $request in
    *"\"op\":\"$faulty_op\""*)
        echo $$ >>"$here/offenders"
        fault
        ;;
    *) echo "{\"id\":$id,\"protocol\":1,\"name\":\"jsondir\",\"production_ready\":false,\"secret_fields\":[\"pin\"],\"problems\":[]}" ;;
    esac
done
