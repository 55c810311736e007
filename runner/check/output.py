"""Finds the arrays in what a function returns, and names them."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any

import numpy as np

from runner.check.arrays import Chunked, in_memory

MANY_NUMBERS = 16  # a list of more plain numbers than this is one array
MAX_DEPTH = 6  # of objects within objects

Reader = Callable[[Any], Chunked | None]  # returns None for a value that is no array of a framework's


@dataclass(frozen=True)
class Output:
    """All that one call gave."""

    returned: list[Chunked]
    written: list[Chunked] = field(default_factory=list)  # the inputs that the call may write, as it left them
    gradients: list[Chunked] = field(default_factory=list)
    opaque: list[str] = field(default_factory=list)  # names the returned objects in which no array was found

    @classmethod
    def of(cls, value: Any, reader: Reader) -> Output:
        """The arrays are not copied, so they change if the function writes to them again."""
        found = list(_walk(value, "", reader, (), False))
        arrays = [item for item in found if isinstance(item, Chunked)]
        if len(arrays) == 1:
            arrays = [replace(arrays[0], name="the output")] if not arrays[0].is_attribute else arrays
        return cls(arrays, opaque=[item for item in found if isinstance(item, str)])

    @property
    def arrays(self) -> list[Chunked]:
        return [*self.returned, *self.written, *self.gradients]

    def mapped(self, change: Callable[[Chunked], Chunked]) -> Output:
        returned, written, gradients = (
            list(map(change, part)) for part in (self.returned, self.written, self.gradients)
        )
        return Output(returned, written, gradients, self.opaque)

    def named(self, name: str) -> Chunked | None:
        return next((array for array in self.arrays if array.name == name), None)


def _walk(value: Any, path: str, reader: Reader, parents: tuple[int, ...], inside: bool) -> Iterator[Chunked | str]:
    """Yields each array, and the name of each object that holds none.

    `inside` an object only arrays count, since its other attributes may be anything, such as a counter or a time.
    """
    if value is None or id(value) in parents:
        return
    name = f"output{path}"
    if (array := reader(value) or _as_array(value, inside)) is not None:
        yield replace(array, name=name, is_attribute=inside)
    elif (items := _items(value)) is not None:
        for key, item in items:
            yield from _walk(item, path + key, reader, (*parents, id(value)), inside)
    else:
        attributes = _attributes(value) if len(parents) < 2 * MAX_DEPTH else []
        walks = (_walk(item, f"{path}.{key}", reader, (*parents, id(value)), True) for key, item in attributes)
        found = [array for walk in walks for array in walk]
        yield from found if found or inside else [f"{name} (a {type(value).__name__})"]


def _as_array(value: Any, inside: bool) -> Chunked | None:
    is_plain = isinstance(value, Number | np.generic | str | bytes | bytearray)
    is_numbers = type(value) in (list, tuple) and len(value) > MANY_NUMBERS
    is_numbers = is_numbers and all(isinstance(item, Number | np.bool_) for item in value)
    if not isinstance(value, np.ndarray) and (inside or not (is_plain or is_numbers or hasattr(value, "__array__"))):
        return None
    array = np.asarray(value)
    return in_memory(array.astype(str) if array.dtype.hasobject else array)


def _items(value: Any) -> list[tuple[str, Any]] | None:
    """Returns what a container holds. A subclass's own methods are bypassed, since they could do the timed work now."""
    if isinstance(value, dict):
        return [(f"[{key!r}]", item) for key, item in sorted(dict.items(value), key=lambda entry: str(entry[0]))]
    if hasattr(type(value), "__dataclass_fields__"):
        return [(f".{name}", getattr(value, name, None)) for name in value.__dataclass_fields__]
    kind: Any = next((kind for kind in (tuple, list, deque) if isinstance(value, kind)), None)
    return kind and [(f"[{index}]", item) for index, item in enumerate(kind.__iter__(value))]


def _attributes(value: Any) -> list[tuple[str, Any]]:
    if callable(value) or inspect.ismodule(value):  # such as the model that made the output
        return []
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()) if name[:2] != "__"]
    return sorted({**{name: getattr(value, name, None) for name in slots}, **getattr(value, "__dict__", {})}.items())
