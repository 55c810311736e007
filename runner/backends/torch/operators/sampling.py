"""Chooses a part of a large call to check, since a CPU takes far longer in float64 than the device did."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import torch

from runner.backends.torch.operators.backward import Backward
from runner.backends.torch.operators.binding import Arguments, Operator, tensors
from runner.core.inputs import generator

# A call within both budgets is checked whole. The elements are those of its inputs and outputs.
FLOP_BUDGET, ELEMENT_BUDGET = 2**32, 2**23


@dataclass(frozen=True)
class Axis:
    """An axis of the output along which each part depends only on the same part of some arguments."""

    of_output: int
    of_arguments: dict[str, int]


@dataclass(frozen=True)
class Sample:
    picks: list[tuple[Axis, torch.Tensor]]  # the indices that are kept along each axis; none if all is checked
    share: float
    step: int = 1  # For an operator on lists of tensors, one in so many elements of each tensor is kept.

    def of_argument(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        for axis, indices in self.picks:
            if name in axis.of_arguments:
                tensor = tensor.index_select(axis.of_arguments[name], indices.to(tensor.device))
        return self._thinned(tensor)

    def of_output(self, tensor: torch.Tensor) -> torch.Tensor:
        for axis, indices in self.picks:
            if tensor.shape[axis.of_output] > 1:
                tensor = tensor.index_select(axis.of_output, indices.to(tensor.device))
        return self._thinned(tensor)

    def _thinned(self, tensor: torch.Tensor) -> torch.Tensor:
        """The last element is kept, since it is at the end that kernels go wrong."""
        return (
            tensor.flatten()[(tensor.numel() - 1) % self.step :: self.step]
            if self.step > 1 and tensor.dim()
            else tensor
        )


def choose_sample(
    operator: Operator, arguments: Arguments, outputs: list[torch.Tensor], flops: int, seed: int
) -> Sample:
    """Along each axis it keeps the first index, the last, and a random one from each of equal bands."""
    elements = sum(tensor.numel() for tensor in tensors([arguments, outputs]))
    wanted, share = min(FLOP_BUDGET / max(flops, 1), ELEMENT_BUDGET / max(elements, 1)), 1.0
    picks: list[tuple[Axis, torch.Tensor]] = []
    if wanted < 1 and _is_pointwise_on_lists(operator, arguments) and not isinstance(operator, Backward):
        step = int(1 / wanted) | 1  # An even step would keep to the same columns of most matrices.
        return Sample([], 1 / step, step)
    axes = _independent_axes(operator, arguments, outputs[0]) if wanted < 1 and outputs else []
    for axis in sorted(axes, key=lambda axis: -outputs[0].shape[axis.of_output]):
        length = outputs[0].shape[axis.of_output]
        if share > 2 * wanted or not picks:
            bands = int(length * wanted / share)
            inner = (np.arange(bands) + generator(seed, "rows").random(bands)) * length / max(bands, 1)
            indices = np.unique(np.concatenate([[0, length - 1], inner]).astype(np.int64))
            picks.append((axis, torch.from_numpy(indices)))
            share *= len(indices) / length
    return Sample(picks, share)


def _is_pointwise_on_lists(operator: Operator, arguments: Arguments) -> bool:
    if not re.fullmatch(r"_foreach_(?!norm|max$|mm|powsum).*|_fused_(adamw?|sgd|adagrad)_?", operator.name):
        return False
    shapes = [
        [x.shape for x in tensors(value) if x.dim()] for name, value in arguments.items() if name != "state_steps"
    ]
    return all(listed == shapes[0] for listed in shapes if listed)


def _independent_axes(operator: Operator, arguments: Arguments, output: torch.Tensor) -> list[Axis]:
    given = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    rank, everything = output.dim(), list(given)

    def axis(of_output: int, names: list[str], **own_axes: int) -> list[Axis]:
        """The arguments in `names` line up with the output from the right, as in broadcasting."""
        places = {name: of_output - rank + given[name].dim() for name in (*names, "out") if name in given} | own_axes
        places = {name: n for name, n in places.items() if name in given and n >= 0 and given[name].shape[n] != 1}
        fits = places and all(given[name].shape[n] == output.shape[of_output] for name, n in places.items())
        return [Axis(of_output, places)] if fits else []

    def leading(count: int, names: list[str]) -> list[Axis]:
        return [found for number in range(count) for found in axis(number, names)]

    if operator.is_one_of("scaled_dot_product.*attention.*"):
        names = [name for name in everything if name != "logsumexp"]
        axes = [found for number in range(rank - 2) for found in axis(number, names, logsumexp=number)]
        return [found for found in axes if "key" in found.of_arguments]  # A shared key's gradient is a sum.
    if isinstance(operator, Backward):  # A gradient may be a sum along any axis.
        return []
    if torch.Tag.pointwise in operator.overload.tags or operator.is_one_of("to|to_copy|copy|contiguous"):
        return leading(rank, everything)
    if operator.family == "linear" and given["weight"].dim() == 2:
        return leading(rank - 1, ["input", "bias"]) + axis(rank - 1, ["bias"], weight=0)
    if operator.is_one_of("mm|bmm|matmul|addmm|baddbmm"):
        *added, left, right = (name for name in operator.parameters if name in given and name != "out")
        if min(given[left].dim(), given[right].dim()) > 1:
            return leading(rank - 2, everything) + axis(rank - 2, [left, *added]) + axis(rank - 1, [right, *added])
    if operator.is_one_of("embedding|embedding(_dense)?_backward") and output.layout == torch.strided:
        return axis(rank - 1, ["weight", "grad", "grad_output"])
    if operator.is_one_of(r"conv(_transpose)?\dd|convolution(_backward)?") and rank == given["weight"].dim():
        return axis(0, ["input", "grad_output"]) if arguments.get("output_mask", [True])[0] else []
    return []
