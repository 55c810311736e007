# PyTorch.
_target_: runner.backends.torch.TorchBackend
rank: 1
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # arguments for torch.compile: framework.compile.mode=reduce-overhead
