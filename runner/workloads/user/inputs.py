"""Holds the arguments that a user's `inputs` function makes, so that the harness can read, refill and restore them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from runner.backends.base import Array, Backend
from runner.check.arrays import Chunked
from runner.core.errors import UsageError
from runner.core.nesting import leaves, mapped


class Inputs:
    """Holds the `args` and `kwargs` of the timed call, and the `arrays` within them.

    `make(offset)` runs the user's function with that offset added to the task's seed. It returns a dict of keyword
    arguments, a sequence of positional ones, or a single one. `mutates` lists the positions of the arguments that the
    timed code may write. `convert` is applied to each of the first arrays, as to widen it to float64.
    """

    def __init__(
        self,
        make: Callable[[int], Any],
        backend: Backend,
        mutates: Sequence[int],
        convert: Callable[[Array], Array] | None,
    ) -> None:
        self._make, self._backend, self._live = make, backend, backend.live
        values = make(0)
        if convert:
            converted = {id(array): convert(array) for array in self._arrays_in(values)}
            values = mapped(values, lambda leaf: converted.get(id(leaf), leaf))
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
        self.unwritable: set[int] = set()  # The arrays with these indices have refused to be refilled.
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

    def refill(self, values: Iterable[Any]) -> None:
        """Writes new values into the arrays. Where arrays are immutable, as on JAX, it replaces them."""
        replacements = {}
        for index, source in enumerate(values):
            try:
                replacements[index] = self._live.write(self.arrays[index], source)
                if index in self._originals and (new := self._live.write(self._originals[index], source)) is not None:
                    self._originals[index] = new
            except (RuntimeError, ValueError):  # A sparse or read-only array cannot be written, and keeps its values.
                self.unwritable.add(index)
        self._replace(replacements)

    def restore(self) -> None:
        """Undoes what the last call wrote into the writable arrays, and makes up for any that it was donated."""
        self._replace({index: self._live.write(self.arrays[index], saved) for index, saved in self._originals.items()})

    def read(self) -> list[Chunked]:
        """Returns the values that the arrays have when a call starts. They are not copied."""
        return [self._chunked(index, self._originals.get(index, array)) for index, array in enumerate(self.arrays)]

    def written(self) -> list[Chunked]:
        """Returns the writable arrays as the last call left them. One that was donated counts as unchanged."""
        arrays = {index: self.arrays[index] for index in self.writable}
        return [self._chunked(n, self._originals[n] if self._live.is_deleted(x) else x) for n, x in arrays.items()]

    def plain_values(self) -> str:
        """Returns the numbers and strings among the arguments, as one text."""
        return " ".join(repr(leaf) for leaf in leaves(self._read_only_arguments) if isinstance(leaf, int | float | str))

    def checksums(self) -> list[str]:
        """Returns a checksum of each array, followed by the plain values."""
        return [*(array.checksum() for array in self.read()), self.plain_values()]

    def name(self, index: int) -> str:
        position = self.positions[index]
        within = f"[{index - self.positions.index(position)}]" if self.positions.count(position) > 1 else ""
        return f"input {position}{within}"

    def _chunked(self, index: int, array: Array) -> Chunked:
        if self._live.is_deleted(array):
            position = self.positions[index]
            raise UsageError(
                f"it donates input {position}. Set workload.mutates=[{position}], so each call gets a new one."
            )
        return replace(self._live.chunked(array), name=self.name(index))

    def _replace(self, replacements: dict[int, Array | None]) -> None:
        """Takes what `LiveArrays.write` returned for some arrays, which is None for one that it wrote in place."""
        if any(new is not None for new in replacements.values()):
            arrays = [old if (new := replacements.get(index)) is None else new for index, old in enumerate(self.arrays)]
            self.args, self.kwargs = self.arguments(arrays)
            self.arrays[:] = self._arrays_in([*self.args, *self.kwargs.values()])
            self.on_replaced()
        self._backend.wait()

    def _arrays_in(self, value: Any) -> list[Array]:
        return [leaf for leaf in leaves(value) if self._backend.is_array(leaf)]
