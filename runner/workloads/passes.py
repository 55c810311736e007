"""An iteration that has a backward pass. It returns the outputs, and the gradients of the variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from runner.backends.autograd import Arrays, CallStep
from runner.backends.base import Backend, Step
from runner.core.dtypes import FLOATS
from runner.core.errors import Skip
from runner.core.inputs import cotangent

Outcome = tuple[Arrays, Arrays]


def cost(passes: str, forward: float, backward: float) -> float:
    return forward * (passes != "backward") + backward * (passes != "forward")


class Passes:
    def __init__(
        self,
        backend: Backend,
        step: Step,
        call: CallStep,
        arrays: Arrays,
        compiled: bool,
        renews: bool,
        module: Any = None,
    ) -> None:
        """Whoever refills the inputs may replace them in `arrays`. If it `renews`, each backward pass has a forward
        pass of its own, which is `prepare`."""
        task, live = backend.task, backend.live
        if backend.autograd is None:
            raise Skip(f"{backend.name} has no gradients. Use passes=forward, or another framework.")
        places = {id(each): place for place, each in reversed([*enumerate(arrays)]) if live.dtype(each) in FLOATS}
        self.backend, self.arrays = backend, arrays
        compile = backend.compiled if compiled else lambda step: step
        self.autograd = backend.autograd(task, step, call, sorted(places.values()), compile, module)
        self.autograd.track(arrays)
        outputs = call(step, arrays)
        if not outputs or not self.autograd.variables(arrays):
            raise Skip(
                "it has no float output, or no float input or parameter, and so no gradient. Use passes=forward."
            )
        self.cotangent_values = [
            cotangent(number, tuple(each.shape), live.dtype(each), task.seed) for number, each in enumerate(outputs)
        ]
        self.cotangents = [backend.array(each) for each in self.cotangent_values]
        self.run: Callable[[], Outcome] = self._backward if task.passes == "backward" else self.both
        self.prepare: Callable[[], None] | None = None
        if task.passes == "backward" and (renews or (compiled and not self.autograd.compiled_backward_repeats)):
            self.prepare = self._forward
        elif task.passes == "backward":
            self._forward()
        elif task.passes == "train":
            if not self.autograd.parameters:
                raise Skip("it has no parameters to train. Use passes=both.")
            self._update, self.run = self.autograd.optimizer(), self._train

    def gradients_for(self, cotangents: Arrays) -> Arrays:
        """From one more iteration, with these in place of its own."""
        if self.backend.task.passes != "backward":
            return self.autograd.both(self.arrays, cotangents)[1]
        if self.prepare:
            self.prepare()
        return self.autograd.backward(cotangents)

    def _forward(self) -> None:
        self._outputs = self.autograd.forward(self.arrays)
        self._pull = self.autograd.repeated(self.cotangents)
        self.backend.wait()

    def both(self) -> Outcome:
        return self.autograd.both(self.arrays, self.cotangents)

    def _backward(self) -> Outcome:
        return self._outputs, self._pull()

    def _train(self) -> Outcome:
        outputs, gradients = self.both()
        self._update(gradients[len(self.autograd.wanted) :])
        return outputs, gradients
