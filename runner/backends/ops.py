"""Defines the operations that a workload cannot write with Python's operators.

Each framework implements them with the calls that its own users would make.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

Array = Any  # An array is the framework's own tensor.
Step = Callable[..., Any]  # A step is the function that one iteration calls.


class Ops(ABC):
    """Serves as the `ops` argument of a step. Softmax, norms and reductions work along the last axis.

    A framework overrides a default wherever it has a fused operation. An `out` argument is an existing array to write
    into.
    """

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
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

    def attention(
        self, query: Array, key: Array, value: Array, heads: int | None = None, causal: bool = False
    ) -> Array:
        """Computes scaled dot-product attention on arrays of batch × sequence × heads × width.

        If `heads` is given, the arrays are batch × sequence × embedding instead. Keys may have fewer heads than
        queries. The `causal` mask is aligned so that the last query sees the last key.
        """
        shape, causal = query.shape, causal and query.shape[1] > 1
        if heads is None:
            return self._attention(query, key, value, causal)
        q, k, v = (x.reshape((shape[0], x.shape[1], -1, shape[2] // heads)) for x in (query, key, value))
        return self._attention(q, k, v, causal).reshape(shape)

    def _attention(self, query: Array, key: Array, value: Array, causal: bool) -> Array:
        """Calls the framework's attention, on arrays of batch × sequence × heads × width."""
        raise NotImplementedError(f"{type(self).__name__} has no attention")

    def rmsnorm(self, x: Array, weight: Array, eps: float = 1e-6) -> Array:
        return x * self.rsqrt(self.mean(x * x) + eps) * weight

    def swiglu(self, a: Array, b: Array) -> Array:
        return self.silu(a) * b

    def embedding(self, indices: Array, table: Array) -> Array:
        return table[indices]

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
