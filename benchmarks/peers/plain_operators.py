"""The operators of a language model as someone would write them by hand, forward and backward, for plain_loop.py."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Step = Callable[[], Any]
ROWS, VOCAB, HEADS, WIDTH, MATRICES = 256, 32000, 8, 64, 4


def inputs(workload: str, n: int) -> list[np.ndarray]:
    draw = np.random.default_rng()
    shapes = {
        "attention": [(1, n, HEADS, WIDTH)] * 3,
        "rmsnorm": [(ROWS, n), (n,)],
        "softmax": [(ROWS, n)],
        "swiglu": [(ROWS, n)] * 2,
        "embedding": [(VOCAB, n)],
        "mm": [(MATRICES, n, n)] * 2,
    }
    floats = [draw.random(shape, np.float32) * 2 - 1 for shape in shapes[workload]]
    return [*floats, draw.integers(0, VOCAB, ROWS, np.int32)] if workload == "embedding" else floats


def like(output: Any) -> np.ndarray:
    return np.random.default_rng().random(tuple(output.shape), np.float32) * 2 - 1


def heads_first(attend: Callable[..., Any]) -> Callable[..., Any]:
    return lambda q, k, v: attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)


def with_torch() -> Callable[[str, int, bool], Step]:
    import torch
    import torch.fx.experimental.symbolic_shapes  # or each process's first backward pass would import it
    import torch.nn.functional as F

    functions = {
        "attention": heads_first(F.scaled_dot_product_attention),
        "rmsnorm": lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        "softmax": lambda x: x.softmax(-1),
        "swiglu": lambda a, b: F.silu(a) * b,
        "embedding": lambda table, ids: F.embedding(ids, table),
        "mm": torch.bmm,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [torch.tensor(each) for each in inputs(workload, n)]
        if not backward:
            return lambda: function(*arrays)
        floats = [each.requires_grad_() for each in arrays if each.is_floating_point()]
        output = function(*arrays)
        incoming = torch.tensor(like(output))
        return lambda: torch.autograd.grad(output, floats, incoming, retain_graph=True)

    return make


def with_paddle() -> Callable[[str, int, bool], Step]:
    import paddle
    import paddle.nn.functional as F

    functions = {
        "attention": F.scaled_dot_product_attention,
        "rmsnorm": lambda x, w: x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * w,
        "softmax": F.softmax,
        "swiglu": F.swiglu,
        "embedding": lambda table, ids: F.embedding(ids, table),
        "mm": paddle.bmm,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [paddle.to_tensor(each) for each in inputs(workload, n)]
        if not backward:
            return lambda: function(*arrays)
        for each in (floats := [each for each in arrays if each.is_floating_point()]):
            each.stop_gradient = False
        output = function(*arrays)
        incoming = paddle.to_tensor(like(output))
        return lambda: paddle.grad(output, floats, incoming, retain_graph=True)

    return make


def with_tinygrad() -> Callable[[str, int, bool], Step]:
    from tinygrad import Device, Tensor

    functions = {
        "attention": heads_first(Tensor.scaled_dot_product_attention),
        "rmsnorm": lambda x, w: x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * w,
        "softmax": lambda x: x.softmax(-1),
        "swiglu": lambda a, b: a.silu() * b,
        "embedding": lambda table, ids: table[ids],
        "mm": Tensor.matmul,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [Tensor(each).realize() for each in inputs(workload, n)]
        if not backward:
            return lambda: (function(*arrays).realize(), Device["CPU"].synchronize())
        floats, output = [each for each in arrays if each.is_floating_point()], function(*arrays)
        incoming = Tensor(like(output)).realize()
        return lambda: (Tensor.realize(*output.gradient(*floats, gradient=incoming)), Device["CPU"].synchronize())

    return make


def with_jax() -> Callable[[str, int, bool], Step]:
    import jax
    import jax.numpy as jnp

    functions = {
        "attention": jax.nn.dot_product_attention,
        "rmsnorm": lambda x, w: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w,
        "softmax": jax.nn.softmax,
        "swiglu": lambda a, b: jax.nn.silu(a) * b,
        "embedding": lambda table, ids: jnp.take(table, ids, axis=0),
        "mm": jnp.matmul,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [jnp.array(each) for each in inputs(workload, n)]
        if not backward:
            return lambda: function(*arrays)
        count = sum(each.dtype == jnp.float32 for each in arrays)
        output, pull = jax.vjp(lambda *floats: function(*floats, *arrays[count:]), *arrays[:count])
        incoming = jnp.array(like(output))
        return lambda: pull(incoming)

    return make


def with_numpy() -> Callable[[str, int, bool], Step]:
    def softmax(x: Any) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def attend(*arrays: Any) -> Any:
        q, k, v = (each.swapaxes(1, 2) for each in arrays)
        return (softmax(q @ k.swapaxes(2, 3) / math.sqrt(WIDTH)) @ v).swapaxes(1, 2)

    functions = {
        "attention": attend,
        "rmsnorm": lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w,
        "softmax": softmax,
        "swiglu": lambda a, b: a / (1 + np.exp(-a)) * b,
        "embedding": lambda table, ids: table[ids],
        "mm": np.matmul,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], inputs(workload, n)
        return lambda: function(*arrays)

    return make
