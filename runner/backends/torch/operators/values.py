"""Makes an operator's arguments: seeded tensors with the call's strides, and with values that are valid for it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from runner.backends.base import Backend
from runner.backends.torch.operators.binding import Arguments, Operator, mapped, torch_dtype
from runner.backends.torch.operators.saved import saved_by_forward
from runner.core.dtypes import FLOATS
from runner.core.errors import UsageError
from runner.core.inputs import PERIOD, Values, generator, narrow
from runner.core.operator_call import INTEGER_DTYPES, TensorSpec, contiguous_strides, stored_elements

_POSITIVE, _PROBABILITY = (0.5, 1.5), (0.05, 0.95)
# Each line has operators, their arguments, and the range of those. Other floats are from -1 to 1.
_RANGES = (
    (r"r?sqrt|log(2|10|1p)?|reciprocal|lgamma|digamma|multinomial|poisson", ("self",), _POSITIVE),
    (r"mul|multiply", ("other",), _POSITIVE),  # A product in place then takes longer to reach denormals.
    (r"div|(true_|floor_)?divide|remainder|fmod|xlogy", ("other",), _POSITIVE),
    (r"addcdiv", ("tensor2",), _POSITIVE),
    (r"pow|float_power", ("self",), _POSITIVE),
    (r"(cum)?prod", ("self",), (0.9, 1.1)),
    (r"acosh", ("self",), (1.5, 2.5)),
    (r"logit|bernoulli|atanh|erfinv|binary_cross_entropy(_backward)?", ("self", "p"), _PROBABILITY),
    (r"(binary_)?cross_entropy.*|kl_div", ("target",), _PROBABILITY),
    (r"lerp|nll_loss.*|cross_entropy_loss", ("weight", "weights"), _PROBABILITY),
    (r"sigmoid_backward", ("output",), _PROBABILITY),
    (r".*", ("running_var", "var", "std", "invstd", "exp_avg_sqs", "max_exp_avg_sqs", "state_sums"), _POSITIVE),
    (r".*", ("scale", "scale_a", "scale_b", "grad_scale", "inv_scale", "state_steps"), (1.0, 1.0)),
    (r".*", ("found_inf",), (0.0, 0.0)),
)
_INTEGERS = (1, 100)  # Integers that are no indices are in this range. They leave out 0, which cannot divide.
_INDICES = ("index", "indices", "target")
_ASCENDING = ("offsets", "offs", "boundaries", "sorted_sequence")
# These write to each place that is indexed. If two indices are equal, which of them wins is not defined.
OVERWRITES = r"scatter|index_copy|(unsafe_)?index_put(_impl)?|put"
# These may add thousands of rows in a half type. Their terms are -1 or 1, which sum exactly.
EXACT_TERMS = r"embedding(_dense)?_backward"
_MASKED_SHARE = 0.1  # of an attention mask
_TRUE_MASKS_OUT = r"native_multi_head_attention|transformer_encoder_layer_fwd|masked_softmax"


def make_arguments(operator: Operator, specs: Arguments, backend: Backend) -> Arguments:
    """Returns the arguments on the task's device. `specs` has a `TensorSpec` for each tensor."""
    maker = _Maker(operator, specs, backend)
    arguments = {name: maker.argument(name) for name in specs}
    has_tensors = any(isinstance(spec, TensorSpec) for spec in specs.values())
    if "device" in operator.parameters and ("device" in specs or not has_tensors):
        arguments["device"] = backend.device
    return arguments | saved_by_forward(operator, arguments)


def index_bound(operator: Operator, specs: Arguments, name: str, position: int) -> int | None:
    """Returns how many places an index can pick from, or None if the argument is no index that is known here."""
    if operator.family == "one_hot":
        return specs["num_classes"] if specs["num_classes"] > 0 else None
    if "embedding_bag" in operator.family and name in ("offset2bag", "maximum_indices"):
        return specs["grad"].shape[0] if name == "offset2bag" else specs["num_weights"]
    source = specs.get("weight" if "embedding" in operator.family else "self")
    if name not in _INDICES or "num_weights" in specs or not isinstance(source, TensorSpec):
        return specs.get("num_weights") if name in _INDICES else None
    shape = source.shape or (1,)
    if operator.is_one_of("take|put"):
        return math.prod(shape)
    axis: int | None
    if isinstance(specs[name], list):  # A mask among the indices stands for as many axes as it has.
        masks = [spec for spec in specs[name][:position] if spec and spec.dtype == "bool"]
        axis = position + sum(len(mask.shape) - 1 for mask in masks)
    elif name == "target":
        axis = min(1, len(shape) - 1)
    else:
        axis = 0 if "embedding" in operator.family else specs.get("dim")
    return shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None


class _Maker:
    def __init__(self, operator: Operator, specs: Arguments, backend: Backend) -> None:
        self._operator, self._specs, self._backend = operator, operator.with_defaults(specs), backend

    def argument(self, name: str) -> Any:
        value = self._specs[name]
        if isinstance(value, list):
            return [self._item(name, item, position) for position, item in enumerate(value)]
        return self._item(name, value, 0)

    def _item(self, name: str, value: Any, position: int) -> Any:
        if isinstance(value, TensorSpec):
            return self._tensor(name, value, position)
        return mapped(value, self._within_range)

    def _within_range(self, value: Any) -> Any:
        """A mask that was recorded in float32 is filled with that type's least number, which a half type refuses."""
        if not isinstance(value, float) or not math.isfinite(value):
            return value
        specs = self._specs.values()
        dtypes = [torch_dtype(spec.dtype, self._backend.dtype) for spec in specs if isinstance(spec, TensorSpec)]
        dtypes += [spec for spec in specs if isinstance(spec, torch.dtype)]
        largest = min((torch.finfo(dtype).max for dtype in dtypes if dtype.is_floating_point), default=math.inf)
        return math.copysign(min(abs(value), largest), value)

    def _tensor(self, name: str, spec: TensorSpec, position: int) -> torch.Tensor:
        strides, dtype = spec.strides or contiguous_strides(spec.shape), self._dtype(name, spec)
        length = max(1, stored_elements(spec.shape, strides))
        draw, count = generator(self._backend.task.seed, f"{name} {position}"), min(PERIOD, length)
        is_mask = name in ("attn_mask", "attn_bias", "mask") and self._operator.is_one_of(
            f".*attention.*|{_TRUE_MASKS_OUT}"
        )
        if name in _ASCENDING and spec.shape:
            tile = self._ascending(name, spec)
        elif spec.dtype in INTEGER_DTYPES:
            tile = self._integers(name, spec, position, draw, count)
        elif spec.dtype == "bool" and self._operator.family == "masked_scatter":  # Each true takes one of `source`.
            source, target = (math.prod(self._specs[key].shape) for key in ("source", "self"))
            tile = np.arange(length) < length * source // max(target, 1)
        elif spec.dtype == "bool":
            tile = draw.random(count) < 0.5
        elif self._operator.is_one_of(EXACT_TERMS):
            tile = draw.choice([-1.0, 1.0], count)
        else:
            tile = draw.uniform(*self._range(name), count)
            tile = tile + 1j * draw.uniform(-1, 1, count) if dtype.is_complex else tile
        if is_mask:
            masked_out = self._operator.is_one_of(_TRUE_MASKS_OUT) if spec.dtype == "bool" else -math.inf
            kept = (not masked_out) if spec.dtype == "bool" else tile
            tile = np.where(draw.random(count) < _MASKED_SHARE, masked_out, kept)
        tensor = self._tiled(tile[:length], length, dtype).as_strided(spec.shape, strides)
        if is_mask and spec.shape:  # Every query sees the first key, so no row is empty even under `is_causal`.
            tensor[..., :1].fill_(not masked_out if spec.dtype == "bool" else 0)
        return tensor

    def _tiled(self, tile: np.ndarray, length: int, dtype: torch.dtype) -> torch.Tensor:
        name = str(dtype).removeprefix("torch.")
        made_as = "float32" if dtype.is_floating_point and name not in FLOATS else name
        tile = narrow(tile if tile.size else np.zeros(1), made_as)
        return self._backend.array(Values(tile, (length,), made_as)).to(dtype)

    def _dtype(self, name: str, spec: TensorSpec) -> torch.dtype:
        """A few arguments must stay float32 when the others are in a half type."""
        dtype = torch_dtype(spec.dtype, self._backend.dtype)
        is_statistic = self._operator.is_one_of("(cudnn|miopen)_batch_norm.*") and len(spec.shape) == 1
        stays_wide = is_statistic or name in ("state_steps", "grad_scale", "found_inf", "inv_scale")
        return torch.float32 if stays_wide and dtype in (torch.float16, torch.bfloat16) else dtype

    def _range(self, name: str) -> tuple[float, float]:
        ranges = (values for families, names, values in _RANGES if name in names and self._operator.is_one_of(families))
        return next(ranges, (-1.0, 1.0))

    def _integers(self, name: str, spec: TensorSpec, position: int, draw: np.random.Generator, count: int) -> Any:
        bound = index_bound(self._operator, self._specs, name, position)
        if spec.below and bound and spec.below > bound:
            raise UsageError(f"{name} picks from {bound:,} places, and is given {spec}. Use .below({bound}).")
        below = min(spec.below or bound or 0, np.iinfo(spec.dtype).max + 1)
        if name == "repeats" and self._specs.get("output_size"):
            return np.diff(np.linspace(0, self._specs["output_size"], math.prod(spec.shape) + 1).astype(np.int64))
        if not below:
            return np.zeros(count) if name in _INDICES else draw.integers(*_INTEGERS, count)
        if bound and self._operator.is_one_of(OVERWRITES):
            return self._distinct(spec, below, draw)
        return draw.integers(0, below, count)

    def _distinct(self, spec: TensorSpec, below: int, draw: np.random.Generator) -> np.ndarray:
        """Returns indices that do not repeat until they must. Those of `scatter` need differ only along its axis."""
        is_scatter = self._operator.family == "scatter" and spec.shape
        count = spec.shape[self._specs["dim"]] if is_scatter else math.prod(spec.shape)
        run = (spec.strides or contiguous_strides(spec.shape))[self._specs["dim"]] if is_scatter else 1
        return np.repeat(draw.choice(below, min(count, below), replace=False), max(run, 1))

    def _ascending(self, name: str, spec: TensorSpec) -> np.ndarray:
        """Returns one row of boundaries that are evenly spaced."""
        specs, count = self._specs, spec.shape[-1]
        if name == "offsets" and isinstance(indices := specs.get("indices"), TensorSpec):
            return np.linspace(0, math.prod(indices.shape), count, endpoint=bool(specs.get("include_last_offset")))
        if name == "offs":  # These are the ends of the groups of a grouped matmul.
            first, second = specs["self"].shape, specs["mat2"].shape
            total = first[0] if len(second) == 3 else second[-1] if len(first) == 3 else first[1]
            return np.linspace(0, total, count + 1)[1:]
        return np.linspace(*(_INTEGERS if spec.dtype in INTEGER_DTYPES else (-1, 1)), count)
