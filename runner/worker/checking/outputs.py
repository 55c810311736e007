"""Reads an output of the user's code, and refuses one whose work would not be timed."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from runner.backends.base import Backend
from runner.backends.catalog import other_frameworks
from runner.check.output import Output
from runner.core.errors import UsageError
from runner.core.nesting import leaves
from runner.workloads.user.base import UserOperation

_ARRAY_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array_namespace__", "__dask_graph__")


def read_output(value: Any, operation: UserOperation, backend: Backend) -> Output:
    """`value` is what the operation returned. The arrays are not copied, so the next call may change them."""
    backend.wait()
    live, (value, gradients) = backend.live, value if operation.passes else (value, [])
    output = Output.of(value, lambda leaf: live.chunked(leaf) if backend.is_array(leaf) else None)
    named = zip(gradients, operation.variable_names, strict=True)
    return replace(
        output,
        written=operation.inputs.written() if operation.inputs else [],
        gradients=[replace(live.chunked(gradient), name=f"the gradient of {name}") for gradient, name in named],
    )


def lazy_type(value: Any, backend: Backend) -> str | None:
    """Names the type of a returned array that is not the framework's plain one, and so may compute only when read."""
    for leaf in leaves(value):
        is_plain = backend.live.is_plain(leaf) or type(leaf) is np.ndarray or np.isscalar(leaf)
        if not is_plain and (backend.is_array(leaf) or hasattr(leaf, "__array__")):
            return type(leaf).__name__
    return None


def refuse_unforced(output: Any, backend: Backend) -> None:
    """Raises UsageError for an output that the task's framework cannot wait for, since its work would not be timed."""
    for leaf in leaves(output):
        if isinstance(leaf, Iterator) or inspect.isawaitable(leaf):
            raise UsageError(f"the timed function returns a lazy {type(leaf).__name__}. Return a list instead.")
        kind = type(leaf)
        if isinstance(leaf, Number | str | np.ndarray | np.generic) or backend.is_array(leaf):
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
