"""Computes gradients and takes steps of AdamW with Paddle."""

from __future__ import annotations

from functools import partial

import paddle

from runner.backends.autograd import LEARNING_RATE, Arrays, Tape
from runner.backends.ops import Array, Step


class PaddleAutograd(Tape):
    """Supplies the calls of Paddle that `Tape` needs."""

    compiled_backward_repeats = False  # A compiled backward pass frees its activations, whatever retain_graph says.
    grad, zeros_like = staticmethod(paddle.grad), staticmethod(paddle.zeros_like)

    def requires_grad(self, array: Array) -> bool:
        return not array.stop_gradient

    def track(self, arrays: Arrays) -> None:
        for index in self.wanted:
            arrays[index].stop_gradient = False

    def adamw(self, parameters: Arrays) -> tuple[Step, Step]:
        adam = paddle.optimizer.AdamW(LEARNING_RATE, epsilon=self.adam_epsilon, parameters=parameters)
        return adam.step, partial(adam.clear_grad, set_to_zero=False)
