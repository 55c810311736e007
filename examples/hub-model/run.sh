#!/usr/bin/env bash
# How many tokens a second does a model of the Hugging Face hub read, and how many does it generate?
# This needs `pip install transformers`. Its argument is the model's name, or a folder that holds a model.
set -eu
hub=$(dirname "$0")/hub.py
shared=(workload=module "workload.inputs=$hub:prompt" workload.unit=tokens framework=torch)
shared+=("workload.args.name=${1:-distilbert/distilgpt2}")

tensorbench "${shared[@]}" "workload.module=$hub:model" size=32,128 'workload.items=${size}'
tensorbench "${shared[@]}" "workload.module=$hub:Generator" size=32 workload.args.new_tokens=16 workload.items=16
