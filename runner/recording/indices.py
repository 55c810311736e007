"""Gives a call's tensors of indices the range that its other arguments allow, since a trace holds no values."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from runner.core.operator_call import INTEGER_DTYPES, TensorSpec

_INDEXES_ONE_AXIS = re.compile(r"(index_(select|add|copy|fill|reduce)|gather|scatter(_add|_reduce)?|take_along_dim)_?")


def with_index_ranges(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The whole table's length replaces the range that was seen in live code, which would tell of the user's data."""
    lengths = _lengths(name, given)
    return given | {key: _below(given[key], lengths[key]) for key in lengths.keys() & given.keys()}


def _lengths(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Returns, by the name of an argument, the length of the axis that it indexes. For a list it gives a list."""
    shape = given["self"].shape if isinstance(given.get("self"), TensorSpec) else ()
    if re.match(r"_?embedding", name):
        return {"indices": given["num_weights"] if "num_weights" in given else given["weight"].shape[0]}
    if re.match(r"nll_loss|cross_entropy_loss", name):
        return {"target": shape[min(1, len(shape) - 1)]}
    if _INDEXES_ONE_AXIS.fullmatch(name) and shape:
        return dict.fromkeys(("index", "indices"), math.prod(shape) if given["dim"] is None else shape[given["dim"]])
    if re.fullmatch(r"_?(unsafe_)?index(_put_?|_put_impl_)?", name):
        lengths, axis = [], 0
        for index in given["indices"]:
            lengths.append(shape[axis])
            axis += len(index.shape) if index and index.dtype == "bool" else 1
        return {"indices": lengths}
    return {}


def _below(argument: Any, length: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_below, argument, length))
    is_integer = isinstance(argument, TensorSpec) and argument.dtype in INTEGER_DTYPES
    return replace(argument, below=length) if is_integer and length else argument
