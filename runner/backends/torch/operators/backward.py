"""Makes an operator's backward pass the call that is timed, under `passes=backward` and `both`.

That is how a suite names the backward pass of attention, for which each kind of device has an operator of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from runner.backends.base import Backend
from runner.backends.torch.operators.binding import Arguments, Operator, mapped, tensors
from runner.core.errors import Skip
from runner.core.inputs import cotangent

COTANGENT = "cotangent"  # This further argument is the gradient of the first output.
_CONSTANTS = ("attn_mask", "attn_bias", "mask", "target", "running_mean", "running_var")


@dataclass(frozen=True)
class Backward(Operator):
    """Its call returns the gradients of the float tensors among the arguments, in their order."""

    with_forward: bool = False  # The forward pass is part of each call.

    def bound(self, arguments: Arguments, function: Callable[..., Any] | None = None) -> Callable[[], Any]:
        forward, variables = self._forward(arguments, function)

        def backward(keep: bool) -> Callable[[], Any]:
            output = next(tensors(forward()))
            return partial(torch.autograd.grad, output, variables, arguments[COTANGENT], keep, allow_unused=True)

        return (lambda: backward(False)()) if self.with_forward else backward(True)

    def written(self, arguments: Arguments) -> list[str]:
        return []  # A batch norm updates copies of its running statistics.

    def cotangent(self, arguments: Arguments, backend: Backend) -> torch.Tensor:
        """Raises Skip if the call has no backward pass that can be repeated."""
        if any(name not in _CONSTANTS for name in super().written(arguments)):
            raise Skip(f"{self.name} writes to an argument, so it has no backward pass. Use passes=forward.")
        output = next(tensors(self._forward(arguments, None)[0]()), None)
        if output is None or not output.requires_grad:
            raise Skip(f"this {self.name} has no gradient. Use passes=forward.")
        values = cotangent(0, tuple(output.shape), "float32", backend.task.seed)
        return backend.array(values).to(output.dtype)

    def _forward(self, arguments: Arguments, function: Any) -> tuple[Callable[[], Any], list[torch.Tensor]]:
        def tracked(value: Any) -> Any:
            is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
            return value.detach().requires_grad_() if is_float else value

        constants = (*_CONSTANTS, "weight") if self.is_one_of(".*(loss|cross_entropy).*") else _CONSTANTS
        given = {
            name: x if name in constants else mapped(x, tracked) for name, x in arguments.items() if name != COTANGENT
        }
        given |= {name: given[name].clone() for name in super().written(arguments)}
        return super().bound(given, function), [tensor for tensor in tensors(given) if tensor.requires_grad]
