"""The arguments that a user's `inputs` makes. The harness owns them: it can read, refill and restore them."""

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
    hashed = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()


class Inputs:
    def __init__(self, make: Callable[[int], Any], backend: Backend, mutates: Sequence[int], wide: bool) -> None:
        """`make` takes what to add to the task's seed. With `wide`, floats become float64."""
        self._make, self._backend, self._live = make, backend, backend.live
        made = make(0)
        if wide:
            widened = {id(each): self._live.widened(each) for each in leaves(made) if self._is_float(each)}
            made = mapped(made, lambda each: widened.get(id(each), each))
        self.args = () if isinstance(made, dict) else tuple(made) if isinstance(made, tuple | list) else (made,)
        self.kwargs: dict[str, Any] = made if isinstance(made, dict) else {}
        given = [*self.args, *self.kwargs.values()]
        if beyond := [position for position in mutates if position >= len(given)]:
            raise UsageError(f"workload.mutates has {beyond[0]}, and the inputs are 0 to {len(given) - 1}.")
        backend.settle()
        self.arrays = self._arrays_in(given)
        self.positions = [position for position, each in enumerate(given) for _ in self._arrays_in(each)]
        self.writable = [index for index, position in enumerate(self.positions) if position in mutates]
        self._others = [each for position, each in enumerate(given) if position not in mutates]
        self._saved = {index: self._live.clone(self.arrays[index]) for index in self.writable}
        self.on_replaced: Callable[[], None] = lambda: None  # `args` and `kwargs` hold other arrays now

    @property
    def dtypes(self) -> list[str]:
        return [self._live.dtype(each) for each in self.arrays]

    def draw(self, offset: int) -> list[Array] | None:
        """New values for the arrays, from another seed. None if they come in other shapes."""
        made = self._make(offset)
        drawn = self._arrays_in(list(made.values()) if isinstance(made, dict) else made)
        self._backend.settle()
        return drawn if [tuple(each.shape) for each in drawn] == [tuple(each.shape) for each in self.arrays] else None

    def arguments(self, arrays: list[Array]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """`args` and `kwargs`, around these in place of its own arrays. Of one given twice, the first counts."""
        others = {
            id(own): other for own, other in zip(self.arrays[::-1], arrays[::-1], strict=True) if own is not other
        }
        given = self.args, self.kwargs
        return mapped(given, lambda each: others.get(id(each), each)) if others else given

    def refill(self, values: Sequence[Any]) -> None:
        arrays = list(self.arrays)
        for index, (array, source) in enumerate(zip(self.arrays, values, strict=True)):
            with contextlib.suppress(RuntimeError, ValueError):  # sparse, broadcast or read-only: it keeps its values
                if (new := self._live.write(array, source)) is not None:
                    arrays[index] = new
                if index in self._saved and (new := self._live.write(self._saved[index], source)) is not None:
                    self._saved[index] = new
        if any(new is not old for new, old in zip(arrays, self.arrays, strict=True)):
            self.args, self.kwargs = self.arguments(arrays)
            self.arrays[:] = self._arrays_in([*self.args, *self.kwargs.values()])
            self.on_replaced()
        self._backend.wait()

    def restore(self) -> None:
        """Undoes what a call wrote, where it may."""
        for index, saved in self._saved.items():
            self._live.write(self.arrays[index], saved)
        self._backend.wait()

    def read(self) -> list[np.ndarray]:
        """The values as a call finds them. They may share the arrays' memory."""
        return [self._live.read(self._saved.get(index, each)) for index, each in enumerate(self.arrays)]

    def fingerprints(self) -> list[str]:
        """Of each array, and last of the plain values among them."""
        plain = [repr(each) for each in leaves(self._others) if isinstance(each, int | float | str)]
        return [*(fingerprint([each]) for each in self.read()), fingerprint([np.array(" ".join(plain))])]

    def _arrays_in(self, value: Any) -> list[Array]:
        return [each for each in leaves(value) if self._backend.is_array(each)]

    def _is_float(self, value: Any) -> bool:
        return self._backend.is_array(value) and "float" in self._live.dtype(value)
