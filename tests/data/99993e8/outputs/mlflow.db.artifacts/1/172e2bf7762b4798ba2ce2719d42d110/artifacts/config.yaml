task:
  id: f9530557ee12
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
    function: ops.py:plain
    reference: null
    flops: null
    tolerance: null
    mutates: []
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
  max_time: 10.0
  iters: 20
  warmup: null
  duration: null
expect: {}
timeout: 300.0
roofline: false
