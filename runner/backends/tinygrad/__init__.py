"""Holds the tinygrad backend. Stored jobs and users' YAML files name its class by this package's path."""

from runner.backends.tinygrad.backend import TinygradBackend as TinygradBackend
