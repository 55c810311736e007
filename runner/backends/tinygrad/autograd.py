"""Gradients on tinygrad, which are as lazy as the rest."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tinygrad import Tensor

from runner.backends.autograd import Arrays, Autograd
from runner.backends.tinygrad import private


class TinygradAutograd(Autograd):
    """It keeps no activations, and would compute the forward pass again within the backward one. So `forward`
    realises the sums that the gradients need. What is pointwise is fused into their kernels, as a compiler would."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        compile = self.compile or (lambda step: step)
        self._backward, self._both = compile(self._pull), compile(self._whole)

    def forward(self, arrays: Arrays) -> Arrays:
        self._variables, outputs = self.variables(arrays), self.call(self.step, arrays)
        self._graphs = private.graphs(outputs)  # realising would cut the outputs off from the inputs
        self._sums = private.shared_sums(
            outputs, _gradients(outputs, self._variables, [x.empty_like() for x in outputs])
        )
        self._saved = [each.clone() for each in private.tensors(self._sums)]
        outputs = private.substituted(outputs, self._sums, self._saved)
        Tensor.realize(*outputs, *self._saved)
        return outputs

    def backward(self, cotangents: Arrays) -> Arrays:
        return self._backward(*cotangents, *self._saved)

    def both(self, arrays: Arrays, cotangents: Arrays) -> tuple[Arrays, Arrays]:
        self._arrays = arrays  # refilled in place, so a compiled graph may hold on to them
        return self._both(*cotangents)

    def _pull(self, *given: Tensor) -> Arrays:
        cotangents, saved = list(given[: len(self._graphs)]), list(given[len(self._graphs) :])
        found = _gradients(private.tensors(self._graphs), self._variables, cotangents)
        Tensor.realize(*(found := private.substituted(found, self._sums, saved)))
        return found

    def _whole(self, *cotangents: Tensor) -> tuple[Arrays, Arrays]:
        outputs = self.call(self.step, self._arrays)
        Tensor.realize(*outputs, *(found := _gradients(outputs, self.variables(self._arrays), list(cotangents))))
        return outputs, found


def _gradients(outputs: Arrays, variables: Arrays, cotangents: Arrays) -> Arrays:
    parts = [output.gradient(*variables, gradient=weight) for output, weight in zip(outputs, cotangents, strict=True)]
    return [functools.reduce(operator.add, each) for each in zip(*parts, strict=True)]
