# tinygrad. Its own switches are variables: env.BEAM=2.
_target_: runner.backends.tinygrad.TinygradBackend
rank: 2
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # arguments for TinyJit: framework.compile.prune=true
