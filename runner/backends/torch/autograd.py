"""Computes gradients and takes steps of AdamW with torch."""

from __future__ import annotations

import torch

from runner.backends.autograd import LEARNING_RATE, Arrays, Tape
from runner.backends.ops import Step


class TorchAutograd(Tape):
    """Supplies the calls of torch that `Tape` needs."""

    grad, zeros_like = staticmethod(torch.autograd.grad), staticmethod(torch.zeros_like)

    def fixed_rows(self) -> dict[str, int]:
        layers = self.module.modules() if self.module is not None else ()
        embeddings = [layer for layer in layers if isinstance(layer, torch.nn.Embedding | torch.nn.EmbeddingBag)]
        padding_rows = {id(layer.weight): layer.padding_idx for layer in embeddings}
        rows = {name: padding_rows.get(id(parameter)) for name, parameter in self.parameters.items()}
        return {name: row for name, row in rows.items() if row is not None}

    def track(self, arrays: Arrays) -> None:
        for index in self.wanted:
            arrays[index].requires_grad_()

    def adamw(self, parameters: Arrays) -> tuple[Step, Step]:
        adam = torch.optim.AdamW(parameters, LEARNING_RATE, eps=self.adam_epsilon)
        return adam.step, adam.zero_grad
