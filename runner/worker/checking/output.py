"""An output of the user's code as NumPy arrays, and its way through a file to the process that judges it."""

from __future__ import annotations

import inspect
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import IO, Any

import numpy as np

from runner.backends.base import Backend
from runner.backends.catalog import other_frameworks
from runner.core.errors import UsageError
from runner.core.nesting import leaves
from runner.core.task import digest
from runner.workloads.user.inputs import Inputs, fingerprint

_ARRAYS = ("returned", "written", "given")
_ARRAY_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array_namespace__", "__dask_graph__")


@dataclass(frozen=True)
class Output:
    returned: list[np.ndarray]
    written: list[np.ndarray]  # the inputs that the call may write, after it
    dtypes: list[str]  # of both: NumPy lacks some
    odd: list[str] = field(default_factory=list)  # the types of the arrays that are not plain
    call: int = 1
    seeded: bool = True  # just before the call
    draw: int = 0  # which values it was given: what was added to the seed
    inputs: list[str] = field(default_factory=list)  # their fingerprints
    given: list[np.ndarray] = field(default_factory=list)  # and the values themselves, if no seed brings them back

    @classmethod
    def of(cls, output: Any, backend: Backend, inputs: Inputs | None, /, **known: Any) -> Output:
        """It may share the memory of what it was read from."""
        backend.wait()
        live, arrays, dtypes, odd = backend.live, [], [], []
        for is_number, run in itertools.groupby(leaves(output), lambda each: isinstance(each, Number | np.bool_)):
            values = list(run)
            for value in [np.array(values)] if is_number and len(values) > 16 else values:
                if backend.is_array(value) or hasattr(value, "__array__") or isinstance(value, Number | str | bytes):
                    array = live.read(value) if backend.is_array(value) else np.asarray(value)
                    arrays.append(array.astype(str) if array.dtype.hasobject else array)
                    dtypes.append(live.dtype(value) if backend.is_array(value) else str(array.dtype))
                    if not (live.is_plain(value) or type(value) is np.ndarray or np.isscalar(value)):
                        odd.append(type(value).__name__)
        written = [inputs.arrays[index] for index in inputs.writable] if inputs else []
        return cls(arrays, [live.read(each) for each in written], [*dtypes, *map(live.dtype, written)], odd, **known)

    @property
    def arrays(self) -> list[np.ndarray]:
        return [*self.returned, *self.written]

    def copied(self) -> Output:
        return replace(self, returned=[*map(np.array, self.returned)], written=[*map(np.array, self.written)])

    def digest(self) -> str:
        return digest([fingerprint(self.arrays), self.inputs, self.seeded])

    def save(self, file: IO[bytes]) -> dict[str, Any]:
        """Appends its arrays to the file, and returns the rest."""
        offset = file.seek(0, os.SEEK_END)
        for array in (*self.arrays, *self.given):
            np.save(file, array, allow_pickle=False)
        file.flush()
        return {**vars(self), **{name: len(getattr(self, name)) for name in _ARRAYS}, "offset": offset}

    @classmethod
    def load(cls, file: IO[bytes], saved: dict[str, Any]) -> Output:
        file.seek(saved["offset"])
        arrays = {name: [np.load(file) for _ in range(saved[name])] for name in _ARRAYS}
        return cls(**{name: value for name, value in {**saved, **arrays}.items() if name != "offset"})


def refuse_unforced(output: Any, backend: Backend) -> None:
    """What the task's framework cannot force and wait for would be timed doing nothing."""
    for each in leaves(output):
        if isinstance(each, Iterator) or inspect.isawaitable(each):
            raise UsageError(f"the timed function returns a lazy {type(each).__name__}. Return a list instead.")
        kind = type(each)
        if isinstance(each, Number | str | np.ndarray | np.generic) or backend.is_array(each):
            continue
        makers = [base.__module__.partition(".")[0] for base in kind.__mro__]
        for maker in other_frameworks(backend.name).intersection(makers):
            raise UsageError(
                f"the function returns {maker}'s tensors, and this is {backend.name}. Use framework={maker}."
            )
        if any(hasattr(kind, name) for name in _ARRAY_PROTOCOLS):
            raise UsageError(
                f"the function returns an array of {makers[0]}, which tensorbench cannot wait for. "
                "Wait for it inside the function, and return it as a NumPy array."
            )
