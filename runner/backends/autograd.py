"""A framework's way to gradients. They are returned and never added to an array, so they cannot pile up."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from runner.backends.ops import Array, Step
from runner.core.task import Task

Arrays = list[Array]
Call = Callable[[Step, Arrays], Arrays]  # gives a step these inputs, and returns the floats in its output

LEARNING_RATE = 1e-4


class Autograd(ABC):
    """Of one step. Its variables are the inputs at the places `wanted`, and then the module's parameters."""

    compiled_backward_repeats = True

    def __init__(
        self,
        task: Task,
        step: Step,
        call: Call,
        wanted: list[int],
        compile: Callable[[Step], Step] | None,
        module: Any = None,
    ) -> None:
        self.task, self.step, self.call, self.wanted, self.compile = task, step, call, wanted, compile
        self.parameters: dict[str, Array] = {} if module is None else self.trained(module)
        self.module = module

    def variables(self, arrays: Arrays) -> Arrays:
        return [*(arrays[place] for place in self.wanted), *self.parameters.values()]

    def trained(self, module: Any) -> dict[str, Array]:
        return {name: each for name, each in module.named_parameters() if each.requires_grad}

    def fixed_rows(self) -> dict[str, int]:
        """Of parameters, by name: a row that the framework gives no gradient on purpose."""
        return {}

    def track(self, arrays: Arrays) -> None:  # noqa: B027
        """Marks the inputs, once, if the framework needs that."""

    @abstractmethod
    def forward(self, arrays: Arrays) -> Arrays:
        """The outputs. It keeps what `backward` needs."""

    @abstractmethod
    def backward(self, cotangents: Arrays) -> Arrays:
        """The variables' gradients, given the outputs'. It may be repeated."""

    def repeated(self, cotangents: Arrays) -> Callable[[], Arrays]:
        """`backward` for the last forward pass, with all that can be done beforehand done."""
        return partial(self.backward, cotangents)

    @abstractmethod
    def both(self, arrays: Arrays, cotangents: Arrays) -> tuple[Arrays, Arrays]: ...

    def optimizer(self) -> Callable[[Arrays], None]:
        """What takes the parameters' gradients, and makes a step of AdamW."""
        raise NotImplementedError


class Tape(Autograd):
    """Of a framework that records as it runs, and whose compiler makes the backward pass of what it compiles."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._step = self.compile(self.step) if self.compile else self.step
        self._kept: tuple[Arrays, Arrays] = [], []
        self.adam_epsilon = 1e-4 if self.task.dtype == "float16" else 1e-8  # which float16 rounds to 0

    def forward(self, arrays: Arrays) -> Arrays:
        self._kept = self.call(self._step, arrays), self.variables(arrays)
        return self._kept[0]

    def backward(self, cotangents: Arrays) -> Arrays:
        return self.repeated(cotangents)()

    def repeated(self, cotangents: Arrays) -> Callable[[], Arrays]:
        return self.gradients(*self._kept, cotangents, keep=True)

    def both(self, arrays: Arrays, cotangents: Arrays) -> tuple[Arrays, Arrays]:
        outputs = self.call(self._step, arrays)
        return outputs, self.gradients(outputs, self.variables(arrays), cotangents, keep=False)()

    @abstractmethod
    def gradients(self, outputs: Arrays, variables: Arrays, cotangents: Arrays, keep: bool) -> Callable[[], Arrays]:
        """What computes them: zeros for a variable that is not used. With `keep`, the record is not freed."""


UNRECORDED = "its output has no gradient. Build it from the framework's operations, or give it a backward of its own."
