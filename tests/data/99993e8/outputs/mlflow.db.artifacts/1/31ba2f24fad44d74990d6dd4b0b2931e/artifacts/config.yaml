task:
  id: 15b637d25a81
  workload: collective
  framework: torch
  device: cpu
  size: 4096
  dtype: float32
  tf32: false
  threads: 1
  mode: eager
  cache: hot
  sync: batch
  seed: 0
  env: {}
  options:
    op: all_reduce
    ranks: 2
  compile: {}
  python: null
  passes: forward
  nodes: 1
  together: false
measure:
  time: 0.05
  rounds: 2
  precision: 0.05
  max_time: 3.0
  iters: 20
  warmup: null
  duration: null
expect: {}
timeout: 300.0
roofline: false
