"""Computes gradients with tinygrad, where they are lazy like every other tensor."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tinygrad import Tensor

from runner.backends.autograd import Arrays, Autograd
from runner.backends.tinygrad import private


class TinygradAutograd(Autograd):
    """Saves activations for tinygrad, which keeps none and would repeat the forward pass inside the backward pass.

    `forward` realises the reductions (sums) that the gradients need. Pointwise operations are computed again, fused
    into the gradients' kernels, as a compiler would do.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._backward, self._both = self.compile(self._backward_pass), self.compile(self._both_passes)

    def forward(self, arrays: Arrays) -> Arrays:
        self._variables, outputs = self.variables(arrays), self.call(self.step, arrays)
        self._graphs = private.graphs(outputs)  # Realising the outputs will cut them off from the inputs.
        gradients = _gradients(outputs, self._variables, [output.empty_like() for output in outputs])
        self._sums = private.shared_sums(outputs, gradients)
        self._saved = [tensor.clone() for tensor in private.tensors(self._sums)]
        outputs = private.substituted(outputs, self._sums, self._saved)
        Tensor.realize(*outputs, *self._saved)
        return outputs

    def backward(self, cotangents: Arrays) -> Arrays:
        return self._backward(*cotangents, *self._saved)

    def both(self, arrays: Arrays, cotangents: Arrays) -> tuple[Arrays, Arrays]:
        self._arrays = arrays  # The inputs are refilled in place, so a compiled graph may keep referring to them.
        return self._both(*cotangents)

    def _backward_pass(self, *tensors: Tensor) -> Arrays:
        """Takes the cotangents followed by the saved reductions, and returns the realised gradients."""
        cotangents, saved = list(tensors[: len(self._graphs)]), list(tensors[len(self._graphs) :])
        gradients = _gradients(private.tensors(self._graphs), self._variables, cotangents)
        gradients = private.substituted(gradients, self._sums, saved)
        Tensor.realize(*gradients)
        return gradients

    def _both_passes(self, *cotangents: Tensor) -> tuple[Arrays, Arrays]:
        outputs = self.call(self.step, self._arrays)
        gradients = _gradients(outputs, self.variables(self._arrays), list(cotangents))
        Tensor.realize(*outputs, *gradients)
        return outputs, gradients


def _gradients(outputs: Arrays, variables: Arrays, cotangents: Arrays) -> Arrays:
    """Returns each variable's lazy gradient, summed over all the outputs."""
    parts = [output.gradient(*variables, gradient=weight) for output, weight in zip(outputs, cotangents, strict=True)]
    return [functools.reduce(operator.add, terms) for terms in zip(*parts, strict=True)]
