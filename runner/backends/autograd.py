"""Defines the interface to a framework's automatic differentiation.

Gradients are returned, and are never accumulated on the arrays, so one iteration leaves nothing behind for the next. A
cotangent is the gradient that flows back into one of the outputs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from runner.backends.ops import Array, Step
from runner.core.errors import UsageError
from runner.core.task import Task

Arrays = list[Array]
CallStep = Callable[[Step, Arrays], Arrays]  # It calls a step on the arrays, and returns the float outputs.

LEARNING_RATE = 1e-4


class Autograd(ABC):
    """Differentiates one step.

    The variables that get gradients are the inputs whose indices are in `wanted`, followed by the parameters of
    `module`, which may be None. `compile` compiles a function, or returns it unchanged in eager mode.
    """

    compiled_backward_repeats = True  # A compiled backward pass can run more than once after one forward pass.

    def __init__(
        self, task: Task, step: Step, call: CallStep, wanted: list[int], compile: Callable[[Step], Step], module: Any
    ) -> None:
        self.task, self.step, self.call, self.wanted, self.compile = task, step, call, wanted, compile
        parameters = () if module is None else module.named_parameters()
        self.parameters = {name: array for name, array in parameters if self.requires_grad(array)}
        self.module = module

    def variables(self, arrays: Arrays) -> Arrays:
        return [*[arrays[index] for index in self.wanted], *self.parameters.values()]

    def requires_grad(self, array: Array) -> bool:
        return array.requires_grad

    def fixed_rows(self) -> dict[str, int]:
        """Maps a parameter's name to the row that the framework gives no gradient on purpose, such as a padding row."""
        return {}

    def track(self, arrays: Arrays) -> None:  # noqa: B027
        """Marks the wanted inputs as needing gradients, if the framework requires that. It is called once."""

    @abstractmethod
    def forward(self, arrays: Arrays) -> Arrays:
        """Runs the forward pass, keeps what `backward` needs, and returns the outputs."""

    @abstractmethod
    def backward(self, cotangents: Arrays) -> Arrays:
        """Returns the variables' gradients. It may be called many times after one forward pass."""

    def repeated(self, cotangents: Arrays) -> Callable[[], Arrays]:
        """Returns a function that repeats `backward` for the last forward pass, with any preparation already done."""
        return partial(self.backward, cotangents)

    @abstractmethod
    def both(self, arrays: Arrays, cotangents: Arrays) -> tuple[Arrays, Arrays]:
        """Runs the forward and the backward pass, and returns the outputs and the gradients."""

    def optimizer(self) -> Callable[[Arrays], None]:
        """Returns a function that takes the parameters' gradients and makes one step of AdamW."""
        raise NotImplementedError


class Tape(Autograd):
    """Differentiates on a framework that records operations as they run, as torch and Paddle do.

    Only the step is compiled here, since such a framework's compiler derives the backward pass by itself.
    """

    grad: ClassVar[Any]  # This is the framework's `grad` function. torch's and Paddle's take the same arguments.
    zeros_like: ClassVar[Any]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._step = self.compile(self.step)
        self._kept: tuple[Arrays, Arrays] = [], []  # These are the outputs and variables of the last forward pass.
        self.adam_epsilon = 1e-4 if self.task.dtype == "float16" else 1e-8  # float16 rounds 1e-8 to 0.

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

    def gradients(self, outputs: Arrays, variables: Arrays, cotangents: Arrays, keep: bool) -> Callable[[], Arrays]:
        """Returns a function that computes the variables' gradients, with zeros for a variable that the step ignores.

        With `keep` the recorded graph is not freed, so the function can be called again.
        """
        recorded = [pair for pair in zip(outputs, cotangents, strict=True) if self.requires_grad(pair[0])]
        if not recorded:
            remedy = "Build it from the framework's operations, or give it a backward of its own."
            raise UsageError(f"its output has no gradient. {remedy}")
        outputs, cotangents = map(list, zip(*recorded, strict=True))
        grad, zeros_like = self.grad, self.zeros_like

        def compute() -> Arrays:
            gradients = grad(outputs, variables, cotangents, retain_graph=keep, allow_unused=True)
            for gradient in gradients:  # This runs while timing, and a plain loop costs less than `any`.
                if gradient is None:
                    return [zeros_like(x) if g is None else g for x, g in zip(variables, gradients, strict=True)]
            return list(gradients)

        return compute

    def optimizer(self) -> Callable[[Arrays], None]:
        parameters = list(self.parameters.values())
        step, clear_gradients = self.adamw(parameters)

        def update(gradients: Arrays) -> None:
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            step()
            clear_gradients()

        return update

    @abstractmethod
    def adamw(self, parameters: Arrays) -> tuple[Step, Step]:
        """Makes the framework's AdamW, and returns its functions that take a step and that clear the gradients."""
