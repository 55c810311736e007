"""Gives a backward operator what its forward operator would have saved for it, by running that on the same inputs.

Random values would not do: a pooling's indices must lie in their windows, and the dtype of a norm's statistics and the
padding of attention's differ from one device to the next.
"""

from __future__ import annotations

import torch

from runner.backends.torch.operators.binding import Arguments, Operator

_SEQUENCES, _RANDOM_STATE = ("cum_seq_q", "cum_seq_k", "max_q", "max_k"), ("philox_seed", "philox_offset")
# Each forward operator's outputs, by the names that they have as arguments of its backward operator.
_OUTPUTS: dict[str, tuple[str | None, ...]] = {
    "native_layer_norm": (None, "mean", "rstd"),
    "native_group_norm": (None, "mean", "rstd"),
    "_fused_rms_norm": (None, "rstd"),
    "native_batch_norm": (None, "save_mean", "save_invstd"),
    "cudnn_batch_norm": (None, "save_mean", "save_var", "reserveSpace"),
    "miopen_batch_norm": (None, "save_mean", "save_var"),
    "max_pool2d_with_indices": (None, "indices"),
    "max_pool3d_with_indices": (None, "indices"),
    "adaptive_max_pool2d": (None, "indices"),
    "adaptive_max_pool3d": (None, "indices"),
    "nll_loss_forward": (None, "total_weight"),
    "nll_loss2d_forward": (None, "total_weight"),
    "log_sigmoid_forward": (None, "buffer"),
    "_softmax": ("output",),
    "_log_softmax": ("output",),
    "_scaled_dot_product_flash_attention_for_cpu": ("out", "logsumexp"),
    "_scaled_dot_product_flash_attention": ("out", "logsumexp", *_SEQUENCES, *_RANDOM_STATE),
    "_scaled_dot_product_cudnn_attention": ("out", "logsumexp", *_SEQUENCES, *_RANDOM_STATE),
    "_scaled_dot_product_efficient_attention": ("out", "logsumexp", *_RANDOM_STATE),
}
# The forward operators take these arguments, which their backward operators may lack.
_USUAL: Arguments = {
    "eps": 1e-5,
    "momentum": 0.1,
    "exponential_average_factor": 0.1,
    "half_to_float": False,
    "bias": None,
}


def saved_by_forward(backward: Operator, arguments: Arguments) -> Arguments:
    """Returns the arguments to replace. There are none for most operators."""
    if not (name := _forward_name(backward)):
        return {}
    known: Arguments = _USUAL | {"compute_log_sumexp": True, "training": arguments.get("train", True)} | arguments
    for statistic in ("running_mean", "running_var"):  # The forward operator would update these.
        known[statistic] = None if known.get(statistic) is None else known[statistic].clone()
    if name.endswith("_batch_norm") and not name.startswith("native"):
        known["bias"] = known["weight"]  # cuDNN and MIOpen insist on one.
    if name.endswith("softmax"):
        known["self"] = known["output"]
    if name.startswith("adaptive"):
        known["output_size"] = known["grad_output"].shape[-int(name[-2]) :]
    forward = Operator(getattr(torch.ops.aten, name).default)
    outputs = forward.bound({key: known[key] for key in forward.parameters if key in known})()
    saved = zip(_OUTPUTS[name], outputs if isinstance(outputs, tuple) else [outputs], strict=False)
    return {key: value for key, value in saved if key}


def saved_names(backward: Operator) -> list[str]:
    return list(filter(None, _OUTPUTS.get(_forward_name(backward) or "", ())))


def _forward_name(backward: Operator) -> str | None:
    stem, is_backward, _ = backward.name.partition("_backward")
    return next((name for name in (stem, f"{stem}_forward") if is_backward and name in _OUTPUTS), None)
