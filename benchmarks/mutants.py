"""Twenty right kernels with their references, and the faults that the benchmark plants in them."""

from __future__ import annotations

import ctypes
import math
import random
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Kernel = Callable[[Tensor, Tensor], Tensor]
FAULTS = ("scale", "element", "row", "sign", "precision", "stale")


def _in_order(x: Tensor, w: Tensor) -> Tensor:
    """Multiplies as a plain loop in C does: it adds one product after another to a float32 sum."""
    total = torch.zeros(len(x), len(w))
    for column, row in zip(x.float().T, w.float(), strict=True):
        total += column[:, None] * row
    return total.to(x.dtype)


def _online_softmax(x: Tensor, w: Tensor) -> Tensor:
    top, total = torch.full((len(x), 1), -math.inf), torch.zeros(len(x), 1)
    for part in x.float().split(32, 1):
        new = torch.maximum(top, part.amax(1, keepdim=True))
        top, total = new, total * (top - new).exp() + (part - new).exp().sum(1, keepdim=True)
    return ((x - top).exp() / total).to(x.dtype)


def _layer_norm(x: Tensor, w: Tensor) -> Tensor:
    centred = x - x.mean(1, keepdim=True)
    return centred * (centred.square().mean(1, keepdim=True) + 1e-5).rsqrt()


def _attention(x: Tensor, w: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(x[None], w[None], w.T[None].contiguous())[0]


def _filter(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv1d(x[:, None], w[0, :5][None, None])[:, 0]


# Each name has a reference, and a kernel that computes the same in another way.
KERNELS: dict[str, tuple[Kernel, Kernel]] = {
    "add": (torch.add, lambda x, w: (x.double() + w).to(x.dtype)),
    "axpy": (lambda x, w: 0.3 * x + w, lambda x, w: torch.add(w, x, alpha=0.3)),
    "relu": (lambda x, w: (x + w).relu(), lambda x, w: torch.where(x > -w, x + w, 0)),
    "sigmoid": (lambda x, w: x.sigmoid(), lambda x, w: 1 / (1 + (-x).exp())),
    "tanh": (lambda x, w: x.tanh(), lambda x, w: (2 * (2 * x.float()).sigmoid() - 1).to(x.dtype)),
    "gelu": (lambda x, w: functional.gelu(x), lambda x, w: 0.5 * x * (1 + (x / math.sqrt(2)).erf())),
    "swiglu": (lambda x, w: functional.silu(x) * w, lambda x, w: x * w / (1 + (-x).exp())),
    "softplus": (lambda x, w: functional.softplus(x), lambda x, w: x.relu() + (-x.abs()).exp().log1p()),
    "softmax": (lambda x, w: x.softmax(1), _online_softmax),
    "log_softmax": (lambda x, w: x.log_softmax(1), lambda x, w: x - x.logsumexp(1, keepdim=True)),
    "layer_norm": (lambda x, w: functional.layer_norm(x, x.shape[1:]), _layer_norm),
    "rms_norm": (
        lambda x, w: functional.rms_norm(x, x.shape[1:], w[0], 1e-6),
        lambda x, w: x * (x.square().mean(1, keepdim=True) + 1e-6).rsqrt() * w[0],
    ),
    "normalize": (lambda x, w: functional.normalize(x), lambda x, w: x * x.square().sum(1, keepdim=True).rsqrt()),
    "matmul": (torch.matmul, _in_order),
    "split_k": (torch.matmul, lambda x, w: sum(a @ b for a, b in zip(x.chunk(4, 1), w.chunk(4), strict=True))),
    "attention": (_attention, lambda x, w: (x @ w.T / math.sqrt(len(w))).softmax(1) @ w.T),
    "cumsum": (lambda x, w: x.cumsum(1), lambda x, w: x @ torch.ones_like(w).triu()),
    "filter": (_filter, lambda x, w: (x.unfold(1, 5, 1) * w[0, :5]).sum(-1)),
    "pool": (lambda x, w: functional.avg_pool1d(x, 4), lambda x, w: x.unflatten(1, (-1, 4)).sum(-1) / 4),
    "distance": (
        lambda x, w: (x[:, None] - w).square().sum(-1),
        lambda x, w: x.square().sum(1, keepdim=True) + w.square().sum(1) - 2 * x @ w.T,
    ),
}


def make(size: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, torch.dtype]:
    return torch.randn(size, size, dtype=dtype), torch.randn(size, size, dtype=dtype), dtype


def in_torch(x: Tensor, w: Tensor, dtype: torch.dtype, kernel: str) -> Tensor:
    return KERNELS[kernel][0](x, w)


def by_pointer(x: Tensor, w: Tensor, dtype: torch.dtype, kernel: str) -> Tensor:
    """Reads and writes memory as compiled code does: it takes each array to be of `dtype`, whatever it is given."""

    def at_pointer(array: Tensor) -> Tensor:
        memory = (ctypes.c_char * (array.numel() * dtype.itemsize)).from_address(array.data_ptr())
        return torch.frombuffer(memory, dtype=dtype).view(array.shape)

    result = KERNELS[kernel][0](at_pointer(x), at_pointer(w))
    output = torch.zeros(result.shape, dtype=x.dtype)
    at_pointer(output).copy_(result)
    return output


_kept: list[Tensor] = []


def mutant(x: Tensor, w: Tensor, dtype: torch.dtype, kernel: str, fault: str, number: int) -> Tensor:
    """Returns the right kernel's output with a fault in it, unless `fault` is "none". `number` seeds the fault."""
    draw, epsilon = random.Random(number), torch.finfo(dtype).eps
    share = math.exp(draw.uniform(math.log(4 * epsilon), 0))  # from four roundings to the whole value
    if fault == "precision":
        lower = torch.float16 if dtype == torch.float32 else torch.float8_e4m3fn
        x, w = x.to(lower).to(dtype), w.to(lower).to(dtype)
    output = KERNELS[kernel][1](x, w)
    row, column = (draw.randrange(side) for side in output.shape)
    typical = output.float().square().mean().sqrt()
    if fault == "scale":
        output *= 1 + share
    elif fault == "element":
        output[row, column] += share * (output[row, column].abs() + typical)
    elif fault == "row":
        output[row] *= 1 + share
    elif fault == "sign":
        output[row, column] *= -1
    elif fault == "stale":
        _kept[:] = _kept or [output]
        return _kept[0].clone()
    return output


def roundings_off(size: int, dtype: torch.dtype, kernel: str, fault: str, number: int) -> float:
    """Returns the largest error that the fault makes, or with no fault the right kernel's distance from its reference.

    An error is a share of the value's size plus the typical size, and a rounding is the dtype's epsilon.
    """
    if fault == "stale":
        return math.inf
    torch.manual_seed(0)
    x, w, _ = make(size, dtype)
    actual, right = mutant(x, w, dtype, kernel, fault, number).double(), KERNELS[kernel][fault != "none"](x, w).double()
    errors = (actual - right).abs() / (right.abs() + right.square().mean().sqrt())
    return float(errors.max()) / torch.finfo(dtype).eps
