#!/usr/bin/env bash
# Is this machine sound, and does it meet our own mark? It takes a minute or two.
set -eu

tensorbench --config-dir "$(dirname "$0")" suite=accept
tensorbench outliers # among this machine's devices; name other machines' sweeps to compare them too
