"""The ranks of a collective, as one of them sees the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from runner.backends.ops import Array


@dataclass(frozen=True)
class Rendezvous:
    """Where the ranks find each other. Rank 0 is given the socket that listens there."""

    host: str
    port: int
    size: int
    timeout_s: float  # for which a rank waits for the others
    listener: int | None = None


class Group(ABC):
    library: str  # for the result's `mechanism`

    @abstractmethod
    def call(self, op: str, output: Array, source: Array) -> Callable[[], object]:
        """What queues one. all_reduce and broadcast work in `output` alone, the second from rank 0."""

    @abstractmethod
    def largest(self, values: list[float]) -> list[float]:
        """Each one's largest over the ranks. No rank returns before all have called it."""
