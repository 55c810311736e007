"""Runs a call in float64 on the CPU. For a GPU's own attention or batch norm, the general operator stands in."""

from __future__ import annotations

from typing import Any

import torch

from runner.backends.torch.operators.backward import Backward
from runner.backends.torch.operators.binding import Arguments, Operator, mapped
from runner.core.errors import Uncheckable

_GPU_ATTENTION = r"scaled_dot_product_(flash|efficient|cudnn)_attention(_backward)?"


def run_in_float64(operator: Operator, arguments: Arguments) -> tuple[Any, Arguments]:
    """Returns the output, and the arguments as the call left them. Those that are given stay as they are."""
    wide = {name: mapped(value, _widened) for name, value in arguments.items()}
    wide |= {name: value for name, value in (("device", "cpu"), ("half_to_float", False)) if name in wide}
    if operator.is_one_of(_GPU_ATTENTION) and not isinstance(operator, Backward):
        return _attention(wide), wide
    if operator.is_one_of("(cudnn|miopen)_batch_norm_backward"):
        names = ("grad_output", "input", "weight", "running_mean", "running_var", "save_mean", "save_var")
        return torch.ops.aten.native_batch_norm_backward(*map(wide.get, names), True, wide["epsilon"], [True] * 3), wide
    return operator.bound(wide)(), wide


def _widened(value: Any) -> Any:
    """A tensor also becomes contiguous, so that a kernel's mistake with strides is not made on both sides."""
    if isinstance(value, torch.dtype):
        return torch.complex128 if value.is_complex else torch.float64 if value.is_floating_point else value
    if isinstance(value, torch.Tensor):
        return torch.empty(value.shape, dtype=_widened(value.dtype)).copy_(value.cpu())
    return value


def _attention(given: Arguments) -> tuple[torch.Tensor, ...]:
    inputs = query, key, _ = [given[name] for name in ("query", "key", "value")]
    gradient, is_causal = given.get("grad_out", given.get("grad_out_")), given.get("is_causal", False)
    if is_causal and query.shape[-2] != key.shape[-2]:
        raise Uncheckable("kernels differ in where they put a causal mask that is not square")
    with torch.enable_grad():
        output = torch.nn.functional.scaled_dot_product_attention(
            *(tensor.requires_grad_(gradient is not None) for tensor in inputs),
            attn_mask=given.get("attn_bias"),
            is_causal=is_causal,
            scale=given.get("scale"),
            enable_gqa=query.shape[1] != key.shape[1],
        )
        return (output,) if gradient is None else torch.autograd.grad(output, inputs, gradient)
