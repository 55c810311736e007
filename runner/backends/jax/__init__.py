"""Holds the JAX backend. Stored jobs and users' YAML files name its class by this package's path."""

from runner.backends.jax.backend import JaxBackend as JaxBackend
