task:
  id: 95498175c7fd
  workload: attention
  framework: numpy
  device: cpu
  size: 16
  dtype: float32
  tf32: false
  threads: 1
  mode: eager
  cache: hot
  sync: batch
  seed: 0
  env: {}
  options:
    batch: 1
    heads: 8
    kv_heads: 8
    head_dim: 64
    kv_len: 16
    causal: false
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
expect:
  time_s:
    max: 1.0e-09
timeout: 300.0
roofline: false
