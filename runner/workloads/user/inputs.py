"""Holds the arguments that a user's `inputs` function makes, so that the harness can read, refill and restore them."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runner.backends.base import Array, Backend
from runner.core.errors import UsageError
from runner.core.nesting import leaves, mapped


def fingerprint(arrays: Sequence[np.ndarray]) -> str:
    """Returns a hash of the arrays' dtypes, shapes and bytes."""
    hashed = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()


class Inputs:
    """Holds the `args` and `kwargs` of the timed call, and the `arrays` within them.

    `make(offset)` runs the user's function with that offset added to the task's seed. It returns a dict of keyword
    arguments, a sequence of positional ones, or a single one. `mutates` lists the positions of the arguments that the
    timed code may write. With `float64`, arrays of floats are converted to float64.
    """

    def __init__(self, make: Callable[[int], Any], backend: Backend, mutates: Sequence[int], float64: bool) -> None:
        self._make, self._backend, self._live = make, backend, backend.live
        values = make(0)
        if float64:
            widened = {id(leaf): self._live.widened(leaf) for leaf in leaves(values) if self._is_float(leaf)}
            values = mapped(values, lambda leaf: widened.get(id(leaf), leaf))
        values = values if isinstance(values, dict | tuple | list) else (values,)
        self.args, self.kwargs = ((), values) if isinstance(values, dict) else (tuple(values), {})
        arguments = [*self.args, *self.kwargs.values()]
        if beyond := [position for position in mutates if position >= len(arguments)]:
            raise UsageError(f"workload.mutates has {beyond[0]}, and the inputs are 0 to {len(arguments) - 1}.")
        backend.settle()
        # An argument may hold several arrays. `positions` gives each array's argument, and `writable` indexes `arrays`.
        self.arrays = self._arrays_in(arguments)
        self.positions = [position for position, value in enumerate(arguments) for _ in self._arrays_in(value)]
        self.writable = [index for index, position in enumerate(self.positions) if position in mutates]
        self._read_only_arguments = [value for position, value in enumerate(arguments) if position not in mutates]
        self._originals = {index: self._live.clone(self.arrays[index]) for index in self.writable}
        self.on_replaced: Callable[[], None] = lambda: None  # It is called when `args` and `kwargs` get new arrays.

    @property
    def dtypes(self) -> list[str]:
        return [self._live.dtype(array) for array in self.arrays]

    def draw(self, offset: int) -> list[Array] | None:
        """Returns new values for the arrays, from the seed plus `offset`. Returns None if their shapes differ."""
        values = self._make(offset)
        drawn = self._arrays_in(list(values.values()) if isinstance(values, dict) else values)
        self._backend.settle()
        return drawn if [tuple(new.shape) for new in drawn] == [tuple(old.shape) for old in self.arrays] else None

    def arguments(self, arrays: list[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Returns `args` and `kwargs` with these arrays substituted for `self.arrays`.

        An array that is passed twice gets its first substitute in both places.
        """
        changes = {id(old): new for old, new in zip(self.arrays[::-1], arrays[::-1], strict=True) if old is not new}
        arguments = self.args, self.kwargs
        return mapped(arguments, lambda leaf: changes.get(id(leaf), leaf)) if changes else arguments

    def refill(self, values: Sequence[Any]) -> None:
        """Writes new values into the arrays. Where arrays are immutable, as on JAX, it replaces them."""
        arrays = list(self.arrays)
        for index, (array, source) in enumerate(zip(self.arrays, values, strict=True)):
            # A sparse, broadcast or read-only array cannot be written, and keeps its values.
            with contextlib.suppress(RuntimeError, ValueError):
                if (new := self._live.write(array, source)) is not None:
                    arrays[index] = new
                if index in self._originals and (new := self._live.write(self._originals[index], source)) is not None:
                    self._originals[index] = new
        if any(new is not old for new, old in zip(arrays, self.arrays, strict=True)):
            self.args, self.kwargs = self.arguments(arrays)
            self.arrays[:] = self._arrays_in([*self.args, *self.kwargs.values()])
            self.on_replaced()
        self._backend.wait()

    def restore(self) -> None:
        """Undoes what the last call wrote into the writable arrays."""
        for index, saved in self._originals.items():
            self._live.write(self.arrays[index], saved)
        self._backend.wait()

    def read(self) -> list[np.ndarray]:
        """Returns the values that the arrays have when a call starts. They may share the arrays' memory."""
        return [self._live.read(self._originals.get(index, array)) for index, array in enumerate(self.arrays)]

    def fingerprints(self) -> list[str]:
        """Returns a hash of each array, followed by one hash of the numbers and strings among the arguments."""
        plain = [repr(leaf) for leaf in leaves(self._read_only_arguments) if isinstance(leaf, int | float | str)]
        return [fingerprint([array]) for array in (*self.read(), np.array(" ".join(plain)))]

    def _arrays_in(self, value: Any) -> list[Array]:
        return [leaf for leaf in leaves(value) if self._backend.is_array(leaf)]

    def _is_float(self, value: Any) -> bool:
        return self._backend.is_array(value) and "float" in self._live.dtype(value)
