#!/usr/bin/env bash
# Where does a small Llama-style model spend its time, and how many tokens a second would it make?
set -eu

tensorbench suite=llm "llm=$(dirname "$0")/config.json" llm.tokens=64 llm.context=256 framework=torch
