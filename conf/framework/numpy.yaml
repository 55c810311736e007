# Runs on NumPy, which is always installed.
_target_: runner.backends.numpy.NumpyBackend
rank: 4
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # NumPy has no compiler.
