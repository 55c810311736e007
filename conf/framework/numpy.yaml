# NumPy, which is always there.
_target_: runner.backends.numpy.NumpyBackend
rank: 4
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # it has no compiler
