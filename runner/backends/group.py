"""Defines the interface to the group of processes, called ranks, that run a collective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from runner.backends.ops import Array


@dataclass(frozen=True)
class Rendezvous:
    """Says where the ranks find each other."""

    host: str
    port: int
    size: int  # This is the number of ranks on all nodes.
    timeout_s: float  # A rank waits this long for the others.
    listener: int | None = None  # Rank 0 gets the file descriptor of a socket that already listens on the port.


class Group(ABC):
    """Connects one rank to all the others."""

    library: str  # This name appears in the result's `mechanism`.

    @abstractmethod
    def call(self, op: str, output: Array, source: Array) -> Callable[[], object]:
        """Returns a function that queues the collective `op` once.

        all_reduce and broadcast work in place in `output`, and ignore `source`. A broadcast is sent by rank 0.
        """

    @abstractmethod
    def largest(self, values: list[float]) -> list[float]:
        """Returns the maximum of each value over all ranks. No rank returns before all have called it."""
