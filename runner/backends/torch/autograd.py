"""Gradients and AdamW on torch."""

from __future__ import annotations

from collections.abc import Callable

import torch

from runner.backends.autograd import LEARNING_RATE, UNRECORDED, Arrays, Tape
from runner.core.errors import UsageError


class TorchAutograd(Tape):
    def fixed_rows(self) -> dict[str, int]:
        layers = self.module.modules() if self.module is not None else ()
        padded = {
            id(each.weight): each.padding_idx
            for each in layers
            if isinstance(each, torch.nn.Embedding | torch.nn.EmbeddingBag)
        }
        return {name: row for name, each in self.parameters.items() if (row := padded.get(id(each))) is not None}

    def track(self, arrays: Arrays) -> None:
        for place in self.wanted:
            arrays[place].requires_grad_()

    def gradients(self, outputs: Arrays, variables: Arrays, cotangents: Arrays, keep: bool) -> Callable[[], Arrays]:
        recorded = [pair for pair in zip(outputs, cotangents, strict=True) if pair[0].requires_grad]
        if not recorded:
            raise UsageError(UNRECORDED)
        ends, weights = zip(*recorded, strict=True)

        def gradients() -> Arrays:
            found = torch.autograd.grad(ends, variables, weights, retain_graph=keep, allow_unused=True)
            for each in found:
                if each is None:
                    return [torch.zeros_like(x) if g is None else g for x, g in zip(variables, found, strict=True)]
            return list(found)

        return gradients

    def optimizer(self) -> Callable[[Arrays], None]:
        parameters = list(self.parameters.values())
        adam = torch.optim.AdamW(parameters, LEARNING_RATE, eps=self.adam_epsilon)

        def update(gradients: Arrays) -> None:
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            adam.step()
            adam.zero_grad()

        return update
