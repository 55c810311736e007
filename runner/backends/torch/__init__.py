"""Holds the torch backend. Stored jobs and users' YAML files name its class by this package's path."""

from runner.backends.torch.backend import TorchBackend as TorchBackend
