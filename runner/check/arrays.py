"""Arrays that are read a chunk at a time, so that checking one never takes as much memory as the array itself."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.core.errors import NoRoom

CHUNK = 2**16  # this many elements are handled at a time, so that the temporaries stay in the cache
SAMPLE_RUNS, RUN_LENGTH = 256, 64  # a sample of a larger array is this many runs of neighbouring elements
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Chunked:
    """An array whose elements are numbered in row-major order, wherever it lives."""

    shape: Sequence[int]
    dtype: str  # the framework's name for it. NumPy lacks bfloat16 and float8, which are read as float32
    name: str = "the output"  # for messages
    is_attribute: bool = False  # it was found inside an object of the user's, such as a model's cache

    def read(self, start: int, stop: int) -> np.ndarray:
        """Returns these elements as a flat array, which must not be written to."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def numpy_dtype(self) -> np.dtype:
        return self.read(0, min(1, self.size)).dtype

    @property
    def is_float(self) -> bool:
        """Complex numbers count as floats."""
        return self.numpy_dtype.kind in "fc"

    @property
    def size_bytes(self) -> int:
        return self.size * self.numpy_dtype.itemsize

    def spans(self) -> Iterator[tuple[int, int]]:
        return ((start, min(start + CHUNK, self.size)) for start in range(0, self.size, CHUNK))

    def chunks(self) -> Iterator[np.ndarray]:
        return (self.read(*span) for span in self.spans())

    def whole(self) -> np.ndarray:
        return self.read(0, self.size).reshape(self.shape)

    @cached_property
    def sample(self) -> np.ndarray:
        """Some elements from all over the array. Two arrays of one size are sampled in the same places."""
        if self.size <= CHUNK:
            return self.read(0, self.size)
        # Evenly spaced runs could all fall in the same columns, so each starts at another place within its band.
        band = self.size // SAMPLE_RUNS
        starts = [n * band + int(n * _GOLDEN_RATIO % 1 * (band - RUN_LENGTH)) for n in range(SAMPLE_RUNS)]
        return np.concatenate([self.read(start, start + RUN_LENGTH) for start in starts])

    def checksum(self) -> str:
        crc = 0
        for chunk in self.chunks():
            crc = zlib.crc32(np.ascontiguousarray(chunk).view(np.uint8).data, crc)
        return f"{self.dtype}{list(self.shape)}{crc:08x}"

    def copied(self) -> Chunked:
        return replace(in_memory(np.array(self.whole()), self.dtype), name=self.name, is_attribute=self.is_attribute)


@dataclass(frozen=True, kw_only=True, eq=False)
class LiveView(Chunked):
    """Reads a framework's array or NumPy's. It does not copy the array, so it changes when the array does."""

    reader: Callable[[int, int], np.ndarray]
    rows: tuple[int, np.ndarray] | None = None  # if it holds only some rows of an output: their axis and their indices

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.reader(start, stop)


@dataclass(frozen=True, kw_only=True, eq=False)
class Stored(Chunked):
    """Reads an array from an `ArrayFile`. It does not map the file, since mapped pages would count as memory in use."""

    descriptor: int
    offset: int
    stored_as: str  # NumPy's dtype

    def read(self, start: int, stop: int) -> np.ndarray:
        values = np.empty(stop - start, self.stored_as)
        left, offset = values.view(np.uint8).data, self.offset + start * values.itemsize
        while left and (count := os.preadv(self.descriptor, [left], offset)):
            left, offset = left[count:], offset + count
        return values


class ArrayFile:
    """Keeps arrays in an open file, which may be shared with another process."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @property
    def end(self) -> int:
        return os.fstat(self._descriptor).st_size

    def keep(self, array: Chunked) -> Stored:
        start = offset = self.end
        try:
            for chunk in array.chunks():
                left = np.ascontiguousarray(chunk).view(np.uint8).data
                while left:
                    count = os.pwrite(self._descriptor, left, offset)
                    left, offset = left[count:], offset + count
        except OSError as error:
            remedy = "Point TMPDIR at a disk with more room, or use check=none."
            raise NoRoom(f"its check cannot write a temporary file: {error.strerror}. {remedy}") from None
        described = {name: getattr(array, name) for name in ("shape", "dtype", "name", "is_attribute")}
        return Stored(**described, descriptor=self._descriptor, offset=start, stored_as=array.numpy_dtype.str)

    def adopt(self, array: Chunked) -> Stored:
        """Takes an array that another process kept in this file, where the file has another descriptor."""
        assert isinstance(array, Stored)
        return replace(array, descriptor=self._descriptor)

    def truncate(self, end: int) -> None:
        """Drops the arrays that were kept since the file had this length."""
        os.ftruncate(self._descriptor, end)


def in_memory(values: np.ndarray, dtype: str | None = None) -> LiveView:
    flat = values.reshape(-1) if values.flags.c_contiguous else values.flat  # `flat` copies only what is sliced
    return LiveView(shape=values.shape, dtype=dtype or str(values.dtype), reader=lambda start, stop: flat[start:stop])


def identical(first: Sequence[Chunked], second: Sequence[Chunked]) -> bool:
    """Says whether two lists of arrays are the same, bit for bit."""
    return len(first) == len(second) and all(
        (tuple(a.shape), a.dtype) == (tuple(b.shape), b.dtype) and all(map(same_bytes, a.chunks(), b.chunks()))
        for a, b in zip(first, second, strict=True)
    )


def same_bytes(first: np.ndarray, second: np.ndarray) -> bool:
    return first.dtype == second.dtype and first.tobytes() == second.tobytes()


def typical_size(array: Chunked) -> float:
    """Returns the root mean square of the finite values, but at most a few medians: outliers must excuse nothing.

    A value counts once however often it occurs. Otherwise a mask of -1e9 would be typical.
    """
    sizes = np.abs(array.sample.astype(np.result_type(array.sample, np.float64)))
    sizes = np.unique(sizes[np.isfinite(sizes) & (sizes > 0)])
    if not sizes.size:
        return float(np.finfo(np.float64).tiny)
    with np.errstate(over="ignore", under="ignore"):
        return float(min(np.sqrt(np.mean(sizes**2)) or sizes[-1], 4 * sizes[(sizes.size - 1) // 2]))
