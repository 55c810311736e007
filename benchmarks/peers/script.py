"""A one-off torch timing script: python script.py WORKLOAD SIZE."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import torch


def operation(workload: str, size: int, device: str = "cpu") -> Callable[[], Any]:
    """The size is N for mm, and the bytes of an array for pw and copy."""
    shape = (size, size) if workload == "mm" else (size // 4,)
    a, b = torch.rand(shape, device=device), torch.rand(shape, device=device)
    return {"mm": lambda: a @ b, "pw": lambda: a + b, "copy": lambda: b.copy_(a)}[workload]


if __name__ == "__main__":
    step = operation(sys.argv[1], int(sys.argv[2]))
    step()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < 0.2:
        step()
        count += 1
    print(elapsed / count)
