"""Seeded inputs, the same on every framework.

An input is one short random array, its tile, repeated to fill its shape. Making it is as cheap as a copy, and the check
can produce any part of it again without keeping the whole. The tile's length is prime, so no row repeats another.
"""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng

PERIOD = 65521
INDEX = "int32"  # the type of indices, since every framework takes it
BLANK = 255  # what a destination holds before a copy; no byte of a source has this value


@dataclass(frozen=True, eq=False)
class Values:
    tile: np.ndarray  # NumPy has no bfloat16 or float8, so those are held as their bits, in unsigned integers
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

    def exact(self, rows: np.ndarray | None = None, axis: int = 0) -> np.ndarray:
        """Returns the values in float64, or only the given rows along an axis. Indices stay integers."""
        tile = self.tile if self.dtype == INDEX else widen(self.tile, self.dtype)
        if rows is None:
            return Values(tile, self.shape, "float64").stored()
        width = math.prod(self.shape[axis + 1 :])
        places = (flat_rows(self.shape, rows, axis)[:, None] * width + np.arange(width)) % tile.size
        return tile[places].reshape(*self.shape[:axis], len(rows), *self.shape[axis + 1 :])


class Integers(tuple[int, ...]):
    """The shape of an input that holds whole numbers from 0 to `below` - 1."""

    below: int

    def __new__(cls, shape: tuple[int, ...], below: int) -> Integers:
        made = super().__new__(cls, shape)
        made.below = below
        return made


def flat_rows(shape: tuple[int, ...], rows: np.ndarray, axis: int) -> np.ndarray:
    """Returns the numbers that these rows along an axis have once all earlier axes are flattened into that axis."""
    return (np.arange(math.prod(shape[:axis]))[:, None] * shape[axis] + rows).reshape(-1)


def random_values(name: str, shape: tuple[int, ...], dtype: str, seed: int, scale: float = 1.0) -> Values:
    """Floats are uniform in ±scale, and integers are uniform over their whole range."""
    draw, count = generator(seed, name), min(PERIOD, math.prod(shape))
    if isinstance(shape, Integers):
        return Values(draw.integers(0, shape.below, count, np.int32), tuple(shape), INDEX)
    draws = draw.integers(-127, 128, count) if dtype == "int8" else draw.uniform(-scale, scale, count)
    return Values(narrow(draws, dtype), tuple(shape), dtype)


def cotangent(number: int, shape: tuple[int, ...], dtype: str, seed: int) -> Values:
    """Makes the gradient that a backward pass starts from. Its values are exact in every float type, and far from 0."""
    draw, count = generator(seed, f"cotangent {number}"), max(1, min(PERIOD, math.prod(shape)))
    return Values(narrow(draw.integers(16, 65, count) * draw.choice([-1, 1], count) / 64, dtype), shape, dtype)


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
    """Rounds values to the dtype, in the form that a tile holds them."""
    if dtype == "bfloat16":
        return ((values.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    if dtype == "float8_e4m3":
        sizes = widen(np.arange(127, dtype=np.uint8), dtype)
        return (np.searchsorted((sizes[1:] + sizes[:-1]) / 2, np.abs(values)) + 128 * (values < 0)).astype(np.uint8)
    return values.astype(dtype)


def widen(stored: np.ndarray, dtype: str) -> np.ndarray:
    """Turns what a tile holds into float64."""
    if dtype == "bfloat16":
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    if dtype == "float8_e4m3":
        exponent, fraction = (stored >> 3 & 15).astype(int), stored & 7
        return np.where(stored >> 7, -1, 1) * np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 10)
    return stored.astype(np.float64)
