"""Holds the Paddle backend. Stored jobs and users' YAML files name its class by this package's path."""

from runner.backends.paddle.backend import PaddleBackend as PaddleBackend
