# Runs on tinygrad. Its own switches are environment variables, as in env.BEAM=2.
_target_: runner.backends.tinygrad.TinygradBackend
rank: 2
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # These arguments go to TinyJit, as in framework.compile.prune=true.
