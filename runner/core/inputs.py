"""Seeded inputs, the same on every framework.

An input is one random tile repeated to fill its shape. That is as cheap as a copy, and any part of it can be
produced again for the check without keeping the whole. The tile's length is prime, so rows do not repeat each other.
"""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng

PERIOD = 65521
BLANK = 255  # what a destination holds before a copy; no byte of a source has this value


@dataclass(frozen=True, eq=False)
class Values:
    tile: np.ndarray  # as stored: bfloat16, which NumPy lacks, is held as the bits in a uint16
    shape: tuple[int, ...]
    dtype: str

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def fill(self, out: np.ndarray) -> None:
        """Writes the values to contiguous memory of the right length and any type."""
        flat = out.reshape(-1).view(self.tile.dtype)
        whole = flat.size - flat.size % self.tile.size
        flat[:whole].reshape(-1, self.tile.size)[:] = self.tile
        flat[whole:] = self.tile[: flat.size - whole]

    def stored(self) -> np.ndarray:
        out = np.empty(self.shape, self.tile.dtype)
        self.fill(out)
        return out

    def exact(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The values, or some rows of them, in float64."""
        tile = widen(self.tile, self.dtype)
        if rows is None:
            return Values(tile, self.shape, "float64").stored()
        width = self.count // self.shape[0]
        places = (rows[:, None] * width + np.arange(width)) % tile.size
        return tile[places].reshape(len(rows), *self.shape[1:])


def random_values(name: str, shape: tuple[int, ...], dtype: str, seed: int, scale: float = 1.0) -> Values:
    """Uniform in ±scale."""
    draws = generator(seed, name).uniform(-scale, scale, min(PERIOD, math.prod(shape)))
    return Values(narrow(draws, dtype), shape, dtype)


def constant(value: float, shape: tuple[int, ...], dtype: str) -> Values:
    return Values(narrow(np.full(min(PERIOD, math.prod(shape)), value), dtype), shape, dtype)


def identity(n: int, dtype: str) -> Values:
    return Values(narrow(np.eye(1, n + 1)[0], dtype), (n, n), dtype)  # a one in every n + 1 places


def random_bytes(name: str, size_bytes: int, seed: int) -> Values:
    return Values(generator(seed, name).integers(0, BLANK, min(PERIOD, size_bytes), np.uint8), (size_bytes,), "uint8")


def blank(size_bytes: int) -> Values:
    return constant(BLANK, (size_bytes,), "uint8")


def generator(seed: int, name: str) -> np.random.Generator:
    return default_rng([seed, zlib.crc32(name.encode())])


def narrow(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bfloat16":
        return ((values.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    return values.astype(dtype)


def widen(stored: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bfloat16":
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float64)
