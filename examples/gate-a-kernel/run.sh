#!/usr/bin/env bash
# Is my RMSNorm right, is it faster than the plain one, and which block size is best?
set -eu
ops=$(dirname "$0")/ops.py
kernel=(workload=kernel "workload.inputs=$ops:make" "workload.reference=$ops:plain" framework=torch size=512)

tensorbench "${kernel[@]}" "workload.function=$ops:mine"
tensorbench ab "${kernel[@]}" --a "workload.function=$ops:plain" --b "workload.function=$ops:mine" --fail-on broken
tensorbench tune "${kernel[@]}" "workload.function=$ops:mine" --over workload.args.rows=32,512
