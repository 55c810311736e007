"""Checks a copy byte for byte."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from runner.core.errors import WrongOutput
from runner.core.inputs import Values


@dataclass(frozen=True)
class Mismatch:
    offset: int  # of the first byte that differs
    bytes: int  # how many differ


def compare_bytes(actual: np.ndarray, expected: Values) -> Mismatch | None:
    """Compares one tile at a time, so that nothing as large as the buffer is allocated."""
    if actual.size != expected.count:
        raise WrongOutput(f"the copy has {actual.size:,} bytes for {expected.count:,}")
    tile = np.tile(expected.tile, 4) if expected.count > expected.tile.size else expected.tile
    whole, first, count = tile.tobytes(), None, 0
    for start in range(0, actual.size, tile.size):
        part = actual[start : start + tile.size]
        if not whole.startswith(part.data):
            differing = np.flatnonzero(part != tile[: part.size])
            first = start + int(differing[0]) if first is None else first
            count += differing.size
    return None if first is None else Mismatch(first, count)


def check_bytes(actual: np.ndarray, expected: Values, what: str) -> None:
    if found := compare_bytes(actual, expected):
        raise WrongOutput(f"{found.bytes:,} of {actual.size:,} bytes of {what} differ, the first at {found.offset:,}")
