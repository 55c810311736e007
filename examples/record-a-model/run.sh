#!/usr/bin/env bash
# Which operators does a model spend its time in, and how fast is each of them by itself?
# Arguments go to `record`: try passes=train, or --portable for a suite that runs on every framework.
set -eu
encoder=$(dirname "$0")/encoder.py

tensorbench record workload=module "workload.module=$encoder:model" "workload.inputs=$encoder:tokens" size=128 -o encoder.yaml "$@"
tensorbench suite=encoder.yaml
