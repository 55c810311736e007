"""Gradients and AdamW on Paddle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from runner.backends.autograd import LEARNING_RATE, UNRECORDED, Arrays, Tape
from runner.backends.ops import Array
from runner.core.errors import UsageError


class PaddleAutograd(Tape):
    compiled_backward_repeats = False  # it frees its activations, whatever retain_graph says

    def trained(self, module: Any) -> dict[str, Array]:
        return {name: each for name, each in module.named_parameters() if not each.stop_gradient}

    def track(self, arrays: Arrays) -> None:
        for place in self.wanted:
            arrays[place].stop_gradient = False

    def gradients(self, outputs: Arrays, variables: Arrays, cotangents: Arrays, keep: bool) -> Callable[[], Arrays]:
        recorded = [pair for pair in zip(outputs, cotangents, strict=True) if not pair[0].stop_gradient]
        if not recorded:
            raise UsageError(UNRECORDED)
        ends, weights = map(list, zip(*recorded, strict=True))

        def gradients() -> Arrays:
            found = paddle.grad(ends, variables, weights, retain_graph=keep, allow_unused=True)
            for each in found:
                if each is None:
                    return [paddle.zeros_like(x) if g is None else g for x, g in zip(variables, found, strict=True)]
            return list(found)

        return gradients

    def optimizer(self) -> Callable[[Arrays], None]:
        parameters = list(self.parameters.values())
        adam = paddle.optimizer.AdamW(LEARNING_RATE, epsilon=self.adam_epsilon, parameters=parameters)

        def update(gradients: Arrays) -> None:
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            adam.step()
            adam.clear_grad(set_to_zero=False)

        return update
