size: 16
dtype: float32
tf32: false
threads: 1
mode: eager
env: {}
seed: 0
measure:
  time: 0.05
  rounds: 2
  precision: 0.05
  max_time: 3
  iters: 20
  warmup: null
  duration: null
  sync: null
  cache: hot
roofline: false
expect: {}
timeout: 300
strict: false
max_tasks: 10000
name: every
output_dir: outputs
tracking:
  uri: null
  experiment: null
  enabled: true
dry_run: false
workload:
  _target_: runner.workloads.mm.Matmul
  sizes:
    small: 128
    medium: 512
    large: 1536
    huge: 32768
    peak:
    - 256
    - 512
    - 1024
    - 2048
    - 4096
    - 8192
  m: null
  k: null
  layout: nn
  out: new
  chain: false
  matrices: 1
  name: mm
framework:
  _target_: runner.backends.torch.TorchBackend
  rank: 1
  python: null
  compile: {}
  name: torch
device:
  kind: cpu
  index: 0
  together: false
  name: cpu
suite: null
