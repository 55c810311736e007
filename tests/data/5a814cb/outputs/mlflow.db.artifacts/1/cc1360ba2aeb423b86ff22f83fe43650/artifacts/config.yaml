task:
  id: c063eb74f754
  workload: offload
  framework: numpy
  device: cpu
  size: 4096
  dtype: float32
  tf32: false
  threads: 1
  mode: eager
  cache: hot
  sync: each
  seed: 0
  env: {}
  options: {}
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
