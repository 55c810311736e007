task:
  id: 7a72d9bf4fa2
  workload: custom
  framework: numpy
  device: cpu
  size: 1
  dtype: float32
  tf32: false
  threads: 1
  mode: eager
  cache: hot
  sync: batch
  seed: 0
  env: {}
  options:
    function: ops.py:double
    reference: ops.py:plain
    flops: null
    bytes: null
    tolerance: null
    args: {}
  compile: {}
  python: null
measure:
  time: 0.05
  rounds: 2
  precision: 0.05
  max_time: 3.0
  iters: 20
  warmup: null
expect: {}
timeout: 300.0
roofline: true
