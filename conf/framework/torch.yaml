# Runs on PyTorch.
_target_: runner.backends.torch.TorchBackend
rank: 1
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # These arguments go to torch.compile, as in framework.compile.mode=reduce-overhead.
