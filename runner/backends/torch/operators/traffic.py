"""Counts the bytes that one call of an operator must read and write."""

from __future__ import annotations

import math
from typing import Any

import torch

from runner.backends.torch.operators.backward import Backward
from runner.backends.torch.operators.binding import Arguments, Operator, tensors

UNINITIALISED = r"(new_)?empty(_like|_strided|_permuted)?"
# Each line has operators, and the argument of which they use the shape or the dtype and read no value.
_UNREAD = (
    (r".*_like|new_.*|copy|fill|zero|uniform|normal|random|exponential", "self"),
    (r".*pool.*_backward|nll_loss(2d)?_backward|gather_backward", "self"),
    (r"type_as|(expand|view|reshape)_as|to", "other"),
)
_PICKS = r"embedding|index_select|gather|(unsafe_)?index|take|take_along_dim|(narrow|slice|select)_copy"
_WRITES_PICKED = r"scatter(_add|_reduce)?|index_(add|copy|reduce)|index_put(_impl)?|put"


def moved_bytes(operator: Operator, arguments: Arguments, output: Any) -> int:
    """Each input and output counts once, unless the operator touches only a part of it, or none."""
    written = operator.written(arguments)
    inputs = {_address(tensor) for tensor in tensors(arguments)}
    returned = list(tensors(output))
    new = [tensor for tensor in returned if _address(tensor) not in inputs]
    if operator.is_one_of(UNINITIALISED) or (returned and not new and not written):  # A view moves nothing.
        return 0
    reads = {name: _size_bytes(value) for name, value in arguments.items() if not operator.is_out(name)}
    writes = {name: _size_bytes(arguments[name]) for name in written}
    reads |= {name: 0 for families, name in _UNREAD if operator.is_one_of(families)}
    picked = None if isinstance(operator, Backward) else _picked_elements(operator, arguments, returned)
    if picked is not None:
        name = "weight" if "embedding" in operator.family else "self"
        reads[name] = min(reads[name], picked * arguments[name].element_size())
        if name in writes:
            is_sum = operator.is_one_of(".*_(add|reduce)") or arguments.get("accumulate")
            writes[name], reads[name] = reads[name], reads[name] if is_sum else 0
    return sum(reads.values()) + sum(writes.values()) + _size_bytes(new)


def _picked_elements(operator: Operator, arguments: Arguments, returned: list[torch.Tensor]) -> int | None:
    """Returns how many elements of its table an operator with indices touches. It is None for other operators."""
    if operator.is_one_of(_PICKS):
        return returned[0].numel()
    if operator.is_one_of("embedding_bag(_forward_only)?"):
        return arguments["indices"].numel() * arguments["weight"].shape[1]
    if operator.is_one_of("nll_loss(2d)?(_forward|_nd)?"):
        return arguments["target"].numel()
    if operator.is_one_of(_WRITES_PICKED) and "self" in operator.written(arguments):
        return max((x.numel() for name in arguments if name != "self" for x in tensors(arguments[name])), default=0)
    return None


def _size_bytes(value: Any) -> int:
    """A value that is broadcast, with a stride of 0, counts once."""
    dense = [x if x.layout == torch.strided else x._values() for x in tensors(value)]
    return sum(
        x.element_size() * math.prod(n if stride else min(n, 1) for n, stride in zip(x.shape, x.stride(), strict=True))
        for x in dense
    )


def _address(tensor: torch.Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else None
