#!/usr/bin/env bash
# Which operators does a model spend its time in, and how fast would NumPy run the heavy ones?
set -eu
encoder=$(dirname "$0")/encoder.py
model=(workload=module "workload.module=$encoder:model" "workload.inputs=$encoder:tokens" size=128)

tensorbench record "${model[@]}" -o encoder.yaml
tensorbench suite=encoder.yaml

tensorbench record "${model[@]}" --portable -o portable.yaml
tensorbench suite=portable.yaml framework=torch,numpy
