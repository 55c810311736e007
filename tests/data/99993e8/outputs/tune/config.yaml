size: 8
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
  max_time: 1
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
name: tune
output_dir: outputs
tracking:
  uri: null
  experiment: null
  enabled: true
dry_run: false
workload:
  _target_: runner.workloads.kernel.Kernel
  sizes:
    small: 128
    medium: 512
    large: 2048
    huge: 32768
  inputs: ops.py:make
  function: ops.py:double
  reference: ops.py:plain
  flops: null
  tolerance: null
  mutates: []
  args:
    step: 1
  name: kernel
framework:
  _target_: runner.backends.numpy.NumpyBackend
  rank: 4
  python: null
  compile: {}
  name: numpy
device:
  kind: cpu
  index: 0
  together: false
  name: cpu
suite: null
