"""Implements `ops.layernorm`."""

from __future__ import annotations

import numpy as np

from runner.backends.ops import Array, Ops

EPSILON = float(np.float32(1e-5))  # Paddle rounds it to float32, which would show in a float64 output.


def layernorm(ops: Ops, x: Array, weight: Array, bias: Array, eps: float = EPSILON) -> Array:
    """Gives each row a mean of 0 and a variance of 1, multiplies it by the weight, and adds the bias."""
    return ops._layernorm(x, weight, bias, eps)


def on_torch(ops: Ops, x: Array, weight: Array, bias: Array, eps: float) -> Array:
    return ops.library.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)


on_paddle = on_torch


def on_tinygrad(ops: Ops, x: Array, weight: Array, bias: Array, eps: float) -> Array:
    return x.layernorm(-1, eps) * weight + bias


def on_numpy(ops: Ops, x: Array, weight: Array, bias: Array, eps: float) -> Array:
    centred = x - ops.mean(x)
    return centred * ops.rsqrt(ops.mean(centred * centred) + eps) * weight + bias


def on_jax(ops: Ops, x: Array, weight: Array, bias: Array, eps: float) -> Array:
    # JAX has no fused one. Half types are normalised in float32, as in Flax, since their gradients could overflow.
    if x.itemsize > 2:
        return on_numpy(ops, x, weight, bias, eps)
    return on_numpy(ops, x.astype(np.float32), weight, bias, eps).astype(x.dtype)
