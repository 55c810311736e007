"""A model's operators as someone would write them by hand, forward and backward, for plain_loop.py."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Step = Callable[[], Any]
ROWS, VOCAB, HEADS, WIDTH, MATRICES = 256, 32000, 8, 64, 4
# The part `operators` of the benchmark measures every workload that is listed here, with its inputs' shapes at size n.
SHAPES: dict[str, Callable[[int], list[tuple[int, ...]]]] = {
    "attention": lambda n: [(1, n, HEADS, WIDTH)] * 3,
    "rmsnorm": lambda n: [(ROWS, n), (n,)],
    "layernorm": lambda n: [(ROWS, n), (n,), (n,)],
    "softmax": lambda n: [(ROWS, n)],
    "swiglu": lambda n: [(ROWS, n)] * 2,
    "embedding": lambda n: [(VOCAB, n)],
    "mm": lambda n: [(MATRICES, n, n)] * 2,
}
BATCH, CHANNELS = 8, 64
OIHW, OHWI, HWIO = (CHANNELS, CHANNELS, 3, 3), (CHANNELS, 3, 3, CHANNELS), (3, 3, CHANNELS, CHANNELS)


def inputs(workload: str, n: int, nhwc_weight: tuple[int, ...]) -> list[np.ndarray]:
    """`nhwc_weight` is the shape in which the framework's users keep a convolution's weight for nhwc images."""
    convolutions = {
        "conv2d_nchw": [(BATCH, CHANNELS, n, n), OIHW],
        "conv2d_nhwc": [(BATCH, n, n, CHANNELS), nhwc_weight],
    }
    draw = np.random.default_rng()
    floats = [draw.random(shape, np.float32) * 2 - 1 for shape in convolutions.get(workload) or SHAPES[workload](n)]
    return [*floats, draw.integers(0, VOCAB, ROWS, np.int32)] if workload == "embedding" else floats


def like(output: Any) -> np.ndarray:
    return np.random.default_rng().random(tuple(output.shape), np.float32) * 2 - 1


def heads_first(attend: Callable[..., Any]) -> Callable[..., Any]:
    return lambda q, k, v: attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)


def with_torch() -> Callable[[str, int, bool], Step]:
    import torch
    import torch.fx.experimental.symbolic_shapes  # or x process's first backward pass would import it
    import torch.nn.functional as F

    functions = {
        "attention": heads_first(F.scaled_dot_product_attention),
        "rmsnorm": lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        "softmax": lambda x: x.softmax(-1),
        "swiglu": lambda a, b: F.silu(a) * b,
        "embedding": lambda table, ids: F.embedding(ids, table),
        "mm": torch.bmm,
        "layernorm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        "conv2d_nchw": lambda x, w: F.conv2d(x, w, padding=1),
        "conv2d_nhwc": lambda x, w: F.conv2d(x, w, padding=1),
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [torch.tensor(x) for x in inputs(workload, n, OHWI)]
        if workload == "conv2d_nhwc":
            arrays = [x.permute(0, 3, 1, 2) for x in arrays]  # These are in torch.channels_last.
        if not backward:
            return lambda: function(*arrays)
        floats = [x.requires_grad_() for x in arrays if x.is_floating_point()]
        output = function(*arrays)
        incoming = torch.empty_like(output).uniform_(-1, 1)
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
        "layernorm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        "conv2d_nchw": lambda x, w: F.conv2d(x, w, padding=1),
        "conv2d_nhwc": lambda x, w: F.conv2d(x, w, padding=1, data_format="NHWC"),
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [paddle.to_tensor(x) for x in inputs(workload, n, OIHW)]
        if not backward:
            return lambda: function(*arrays)
        for x in (floats := [x for x in arrays if x.is_floating_point()]):
            x.stop_gradient = False
        output = function(*arrays)
        incoming = paddle.to_tensor(like(output))
        return lambda: paddle.grad(output, floats, incoming, retain_graph=True)

    return make


def with_tinygrad() -> Callable[[str, int, bool], Step]:
    from tinygrad import Device, Tensor

    def convolve_nhwc(x: Any, w: Any) -> Any:
        return x.permute(0, 3, 1, 2).conv2d(w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1).contiguous()

    functions = {
        "attention": heads_first(Tensor.scaled_dot_product_attention),
        "rmsnorm": lambda x, w: x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * w,
        "softmax": lambda x: x.softmax(-1),
        "swiglu": lambda a, b: a.silu() * b,
        "embedding": lambda table, ids: table[ids],
        "mm": Tensor.matmul,
        "layernorm": lambda x, w, b: x.layernorm() * w + b,
        "conv2d_nchw": lambda x, w: x.conv2d(w, padding=1),
        "conv2d_nhwc": convolve_nhwc,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [Tensor(x).realize() for x in inputs(workload, n, OHWI)]
        if not backward:
            return lambda: (function(*arrays).realize(), Device["CPU"].synchronize())
        floats, output = [x for x in arrays if x.is_floating_point()], function(*arrays)
        incoming = Tensor(like(output)).realize()
        return lambda: (Tensor.realize(*output.gradient(*floats, gradient=incoming)), Device["CPU"].synchronize())

    return make


def with_jax() -> Callable[[str, int, bool], Step]:
    import jax
    import jax.numpy as jnp

    def layernorm(x: Any, w: Any, b: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * w + b

    convolve = jax.lax.conv_general_dilated
    functions = {
        "attention": jax.nn.dot_product_attention,
        "rmsnorm": lambda x, w: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w,
        "softmax": jax.nn.softmax,
        "swiglu": lambda a, b: jax.nn.silu(a) * b,
        "embedding": lambda table, ids: jnp.take(table, ids, axis=0),
        "mm": jnp.matmul,
        "layernorm": layernorm,
        "conv2d_nchw": lambda x, w: convolve(x, w, (1, 1), "SAME"),
        "conv2d_nhwc": lambda x, w: convolve(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")),
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], [jnp.array(x) for x in inputs(workload, n, HWIO)]
        if not backward:
            return lambda: function(*arrays)
        count = sum(x.dtype == jnp.float32 for x in arrays)
        output, pull = jax.vjp(lambda *floats: function(*floats, *arrays[count:]), *arrays[:count])
        incoming = jnp.array(like(output))
        return lambda: pull(incoming)

    return make


def with_numpy() -> Callable[[str, int, bool], Step]:
    def softmax(x: Any) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def attend(*arrays: Any) -> Any:
        q, k, v = (x.swapaxes(1, 2) for x in arrays)
        return (softmax(q @ k.swapaxes(2, 3) / math.sqrt(WIDTH)) @ v).swapaxes(1, 2)

    def convolve_nchw(x: Any, w: Any) -> Any:
        patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
        columns = patches.transpose(0, 1, 4, 5, 2, 3).reshape(BATCH, 9 * CHANNELS, -1)
        return (w.reshape(CHANNELS, -1) @ columns).reshape(x.shape)

    def convolve_nhwc(x: Any, w: Any) -> Any:
        patches = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
        rows = patches.transpose(0, 1, 2, 4, 5, 3).reshape(-1, 9 * CHANNELS)
        return (rows @ w.reshape(-1, CHANNELS)).reshape(x.shape)

    functions = {
        "attention": attend,
        "rmsnorm": lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w,
        "softmax": softmax,
        "swiglu": lambda a, b: a / (1 + np.exp(-a)) * b,
        "embedding": lambda table, ids: table[ids],
        "mm": np.matmul,
        "layernorm": lambda x, w, b: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b,
        "conv2d_nchw": convolve_nchw,
        "conv2d_nhwc": convolve_nhwc,
    }

    def make(workload: str, n: int, backward: bool) -> Step:
        function, arrays = functions[workload], inputs(workload, n, HWIO)
        return lambda: function(*arrays)

    return make
