"""A fixed operation, timed in every round. When its time moves between two sweeps, the machine has."""

from __future__ import annotations

import time
from statistics import median

import numpy as np

# Changing the operation would make stored sweeps incomparable with new ones.
_VALUES = np.linspace(0, 1, 2**15, dtype=np.float32)


def reference_s() -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(8):
            np.add.reduce(_VALUES)
        times.append(time.perf_counter() - start)
    return median(times)
