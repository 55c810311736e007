task:
  id: b2253a4459d3
  workload: kernel
  framework: numpy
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
    inputs: ops.py:make
    function: ops.py:double
    reference: ops.py:plain
    flops: null
    tolerance: null
    mutates: []
    args:
      step: 2
  compile: {}
  python: null
  passes: forward
  nodes: 1
  together: false
measure:
  time: 0.05
  rounds: 2
  precision: 0.05
  max_time: 1.0
  iters: 20
  warmup: null
  duration: null
expect: {}
timeout: 300.0
roofline: false
