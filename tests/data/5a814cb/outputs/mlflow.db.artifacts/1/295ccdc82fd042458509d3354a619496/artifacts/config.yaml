task:
  id: 0e98341783a0
  workload: integrity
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
  options:
    parallel: 2
    repeat: 5
    sync_create: true
    same_stream: false
    raw: false
    inject: 0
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
