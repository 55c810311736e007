"""Implements `ops.layernorm`."""

from __future__ import annotations

from runner.backends.ops import Array, Ops


def layernorm(ops: Ops, x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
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


on_jax = on_numpy
