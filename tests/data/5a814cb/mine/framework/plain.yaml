_target_: runner.backends.numpy.NumpyBackend
