task:
  id: 564ba5eb5013
  workload: mm_pw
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
    rows: 64
    adds: 5
    chain: false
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
