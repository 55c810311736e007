"""Defines the operations that a workload cannot write with Python's operators.

`Ops` has the elementary ones, and each framework's subclass overrides those that it spells differently. Each of a
model's operations, such as a convolution, is one file in this folder, with the calls of all frameworks. NAME.py has:

- `NAME(ops, …)`, which workloads call as `ops.NAME(…)`. It has the defaults, and calls `ops._NAME(…)`.
- `on_torch(ops, …)`, `on_jax` and so on. Each is `ops._NAME` on that framework, whose module is `ops.library`.
- Optionally `on_others`, for all other frameworks. Without it, a task that needs the operation is skipped on them.
"""

from __future__ import annotations

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, NoReturn

from runner.core.errors import Skip

Array = Any  # An array is the framework's own tensor.
Step = Callable[..., Any]  # A step is the function that one iteration calls.


class Ops(ABC):
    """Serves as the `ops` argument of a step. Softmax, norms and reductions work along the last axis.

    An `out` argument is an existing array to write into.
    """

    library: ClassVar[Any]  # This is the framework's module, so that an operation's file need not import any.

    def __init_subclass__(cls, library: ModuleType | None = None) -> None:
        """Gives `class TorchOps(Ops, library=torch)` the function `on_torch` of each operation that has one."""
        if library is not None:
            cls.library = library
            for name, module in OPERATIONS.items():
                if function := getattr(module, f"on_{library.__name__}", None):
                    setattr(cls, f"_{name}", function)

    def __getattr__(self, name: str) -> Any:
        operations = [member for member in dir(Ops) if not member.startswith("_")]
        raise AttributeError(f"ops has no {name}. It has {', '.join(operations)}.")

    @abstractmethod
    def add(self, a: Array, b: Array, out: Array) -> Array: ...

    @abstractmethod
    def multiply(self, a: Array, b: Array, out: Array) -> Array: ...

    @abstractmethod
    def matmul(self, x: Array, weight: Array, transposed: bool = False, out: Array = None) -> Array:
        """Returns `x @ weight`. If `transposed`, the weight's last two axes are swapped first."""

    @abstractmethod
    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        """Returns `x @ weight + bias`."""

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def sum(self, x: Array) -> Array:
        return x.sum(-1, keepdim=True)

    def mean(self, x: Array) -> Array:
        return x.mean(-1, keepdim=True)

    def relu(self, x: Array) -> Array:
        return x.relu()

    def silu(self, x: Array) -> Array:
        return x * self.sigmoid(x)

    def sigmoid(self, x: Array) -> Array:
        return x.sigmoid()

    def tanh(self, x: Array) -> Array:
        return x.tanh()

    def exp(self, x: Array) -> Array:
        return x.exp()

    def log(self, x: Array) -> Array:
        return x.log()

    def sqrt(self, x: Array) -> Array:
        return x.sqrt()

    def rsqrt(self, x: Array) -> Array:
        return x.rsqrt()


def _missing(name: str) -> Callable[..., NoReturn]:
    """Returns the method that stands in for an operation which a framework lacks."""

    def skip(ops: Ops, *arguments: Any) -> NoReturn:
        remedy = f"Use another framework, or give {type(ops).__name__} a method {name}."
        raise Skip(f"this framework's backend has no ops.{name}. {remedy}")

    return skip


OPERATIONS = {file.name: importlib.import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)}
for _name, _module in OPERATIONS.items():
    setattr(Ops, _name, getattr(_module, _name))
    setattr(Ops, f"_{_name}", getattr(_module, "on_others", _missing(_name)))
