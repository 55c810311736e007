task:
  id: 8bc0a628c8b9
  workload: module
  framework: torch
  device: cpu
  size: 8
  dtype: float32
  tf32: false
  threads: 1
  mode: eager
  cache: hot
  sync: batch
  seed: 0
  env: {}
  options:
    module: nets.py:linear
    inputs: nets.py:batch
    reference: null
    problem: null
    solution: null
    tolerance: null
    args: {}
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
