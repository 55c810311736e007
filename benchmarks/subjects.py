"""Functions for `workload=custom` whose times, or whose ratios to each other, are known."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any


def busy_wait(size: int) -> Callable[[], None]:
    """For `size` microseconds."""
    clock, length_ns = time.perf_counter_ns, size * 1000

    def wait() -> None:
        end = clock() + length_ns
        while clock() < end:
            pass

    return wait


def empty() -> Callable[[], None]:
    return lambda: None


def mm(size: int, calls: int) -> Callable[[], Any]:
    import torch

    a, b = torch.rand(size, size), torch.rand(size, size)
    return _repeated(lambda: a @ b, calls)


def pw(size: int, calls: int) -> Callable[[], Any]:
    import torch

    a, b = torch.rand(8 * size * size), torch.rand(8 * size * size)
    return _repeated(lambda: a + b, calls)


def _repeated(step: Callable[[], Any], calls: int) -> Callable[[], None]:
    """22 calls are exactly 10% more work than 20."""

    def run() -> None:
        for _ in range(calls):
            step()

    return run


def square(size: int) -> tuple[Any, Any]:
    """Inputs for `workload=kernel`."""
    import torch

    return torch.rand(size, size), torch.rand(size, size)


def product(a: Any, b: Any) -> Any:
    return a @ b


def product_as_custom(size: int) -> Callable[[], Any]:
    a, b = square(size)
    return lambda: product(a, b)


def tunable(size: int, setting: int) -> Callable[[], Any]:
    """Setting 17 is the best of 24, and each step from it is 2% more work, so three are within 3%."""
    return mm(size, 50 + abs(setting - 17))


def vector(size: int) -> Any:
    import torch

    return torch.randn(size)


def doubled(x: Any) -> Any:
    return 2 * x


def added(x: Any) -> Any:
    return x + x


def tripled(x: Any) -> Any:
    return 3 * x
