"""Implements `record --portable`: it writes a call as the built-in workload that does its work on every framework.

Where the workload's work differs a little, as by a bias, the block gets a caveat. Where it differs more, the call is
left out.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runner.core.dtypes import FLOATS
from runner.core.operator_call import TensorSpec, contiguous_strides
from runner.recording.call_tree import Share
from runner.recording.general_forms import NamedCall
from runner.recording.outermost import Block, CannotRebuild

Arguments = dict[str, Any]


@dataclass
class _BuiltIn:
    workload: str
    size: int
    options: dict[str, Any]
    dtype: str
    passes: str = "forward"
    differences: dict[str, Any] = field(default_factory=dict)  # each caveat applies if its value is true


def portable_block(call: NamedCall) -> Block:
    if call.name not in _CONVERTERS:
        raise CannotRebuild("no built-in workload does its work. Without --portable it is kept")
    found = _CONVERTERS[call.name](call.arguments)
    if found.dtype not in FLOATS:
        raise CannotRebuild(f"workload={found.workload} does not take {found.dtype}")
    if 0 in (found.size, *(value for name, value in found.options.items() if name not in ("padding", "causal"))):
        raise CannotRebuild("its tensors are empty")
    keys = {"workload": found.workload, "size": found.size}
    keys |= {f"workload.{name}": value for name, value in found.options.items() if value is not None}
    keys |= {"dtype": found.dtype} | ({"passes": "backward"} if "backward" in (call.passes, found.passes) else {})
    caveats = [f"workload={found.workload} {text}" for text, applies in found.differences.items() if applies]
    return Block(keys, json.dumps(keys), [Share(f"aten::{call.name}", why, 0) for why in caveats])


def _matmul(x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None = None) -> _BuiltIn:
    """`weight` has the shape [..., K, N]."""
    if len(weight.shape) < 2:
        raise CannotRebuild("workload=mm does not multiply by a vector")
    *batch, k, n = weight.shape
    matrices, rows = math.prod(batch), math.prod(x.shape[:-1])
    if matrices > 1 and math.prod(x.shape[:-2]) != matrices:
        raise CannotRebuild("workload=mm does not broadcast a matrix over a batch")
    layout = "nt" if _is_transposed(weight) else "nn"
    options = {"m": rows // (matrices or 1), "k": k, "layout": layout, "matrices": None if matrices == 1 else matrices}
    differences = {"adds no bias": bias, "stores its first matrix by rows, and the call by columns": _is_transposed(x)}
    return _BuiltIn("mm", n, options, x.dtype, differences=differences)


def _linear(given: Arguments) -> _BuiltIn:
    weight = given["weight"]
    transposed = TensorSpec(weight.dtype, weight.shape[::-1], _strides(weight)[::-1])
    return _matmul(given["input"], transposed, given["bias"])


def _convolution(given: Arguments, passes: str = "forward") -> _BuiltIn:
    x, weight = given["input"], given["weight"]
    if len(x.shape) != 4 or len(weight.shape) != 4 or given.get("transposed") or set(given["dilation"]) != {1}:
        raise CannotRebuild("workload=conv2d is two-dimensional, and is neither transposed nor dilated")
    pairs = (x.shape[2:], weight.shape[2:], given["stride"], given["padding"])
    if any(len(set(pair)) != 1 for pair in pairs):
        raise CannotRebuild("workload=conv2d needs square images and kernels, and one stride and padding for both axes")
    side, kernel, stride, padding = (pair[0] for pair in pairs)
    options = {"batch": x.shape[0], "channels": x.shape[1], "out_channels": weight.shape[0], "kernel": kernel}
    options |= {"stride": stride, "padding": padding, "groups": given["groups"]}
    options["memory_format"] = "nhwc" if any(map(_is_channels_last, (x, weight))) else None
    return _BuiltIn("conv2d", side, options, x.dtype, passes, {"has no bias": given.get("bias")})


def _convolution_backward(given: Arguments) -> _BuiltIn:
    *for_images_and_weight, for_bias = given["output_mask"]
    if not all(for_images_and_weight):
        raise CannotRebuild("it computes only one of the two gradients that workload=conv2d does")
    return _convolution(given | {"bias": for_bias}, "backward")


def _attention(given: Arguments) -> _BuiltIn:
    query, key, value = (given[name].shape for name in ("query", "key", "value"))
    if len(query) != 4 or key != value or key[0] != query[0]:
        raise CannotRebuild("workload=attention needs a batch of heads, with keys and values of one shape")
    (batch, heads, queries, head_dim), (_, kv_heads, keys, _) = query, key
    if given["is_causal"] and queries != keys:
        raise CannotRebuild("its causal mask starts at the first key, and that of workload=attention ends at the last")
    options = {"batch": batch, "heads": heads, "kv_heads": kv_heads, "head_dim": head_dim, "kv_len": keys}
    differences = {"applies no attn_mask": given["attn_mask"], "has no dropout": given["dropout_p"]}
    dtype = given["query"].dtype
    return _BuiltIn("attention", queries, options | {"causal": given["is_causal"]}, dtype, differences=differences)


def _softmax(x: TensorSpec, given: Arguments, passes: str = "forward") -> _BuiltIn:
    if not x.shape or given["dim"] not in (-1, len(x.shape) - 1):
        raise CannotRebuild("workload=softmax works only along the last axis")
    converts = given.get("half_to_float") or (given.get("dtype") and given["dtype"].name != x.dtype)
    options = {"rows": math.prod(x.shape[:-1])}
    return _BuiltIn("softmax", x.shape[-1], options, x.dtype, passes, {"does not convert the dtype": converts})


def _norm(workload: str, given: Arguments, passes: str = "forward") -> _BuiltIn:
    x, size = given["input"], math.prod(given["normalized_shape"])
    differences = {f"has a {name}, which the call lacks": given.get(name, True) is None for name in ("weight", "bias")}
    differences["computes every gradient, and the call only some"] = not all(given.get("output_mask", ()))
    return _BuiltIn(workload, size, {"rows": math.prod(x.shape) // (size or 1)}, x.dtype, passes, differences)


def _embedding(given: Arguments) -> _BuiltIn:
    vocab, size = given["weight"].shape
    options = {"rows": math.prod(given["indices"].shape), "vocab": vocab}
    return _BuiltIn("embedding", size, options, given["weight"].dtype)


def _embedding_backward(given: Arguments) -> _BuiltIn:
    if given.get("sparse"):
        raise CannotRebuild("its gradient is sparse, and that of workload=embedding is dense")
    gradient = given.get("grad") or given["grad_output"]
    options = {"rows": math.prod(given["indices"].shape), "vocab": given["num_weights"]}
    return _BuiltIn("embedding", gradient.shape[-1], options, gradient.dtype, "backward")


def _strides(tensor: TensorSpec) -> tuple[int, ...]:
    return tensor.strides or contiguous_strides(tensor.shape)


def _is_transposed(matrix: TensorSpec) -> bool:
    return len(matrix.shape) > 1 and _strides(matrix)[-2] == 1 and _strides(matrix)[-1] > 1


def _is_channels_last(images: TensorSpec) -> bool:
    return images.strides is not None and images.strides[1] == 1 and images.shape[1] > 1


_CONVERTERS: dict[str, Callable[[Arguments], _BuiltIn]] = {
    "linear": _linear,
    "matmul": lambda given: _matmul(given["self"], given["other"]),
    **dict.fromkeys(("mm", "bmm"), lambda given: _matmul(given["self"], given["mat2"])),
    "addmm": lambda given: _matmul(given["mat1"], given["mat2"], given["self"]),
    "baddbmm": lambda given: _matmul(given["batch1"], given["batch2"], given["self"]),
    **dict.fromkeys(("conv2d", "convolution", "_convolution"), _convolution),
    "convolution_backward": _convolution_backward,
    "scaled_dot_product_attention": _attention,
    **dict.fromkeys(("softmax", "_softmax", "_safe_softmax"), lambda given: _softmax(given["self"], given)),
    "_softmax_backward_data": lambda given: _softmax(given["output"], given, "backward"),
    **dict.fromkeys(("layer_norm", "native_layer_norm"), lambda given: _norm("layernorm", given)),
    "native_layer_norm_backward": lambda given: _norm("layernorm", given, "backward"),
    **dict.fromkeys(("rms_norm", "_fused_rms_norm"), lambda given: _norm("rmsnorm", given)),
    "_fused_rms_norm_backward": lambda given: _norm("rmsnorm", given, "backward"),
    "embedding": _embedding,
    **dict.fromkeys(("embedding_backward", "embedding_dense_backward"), _embedding_backward),
}
