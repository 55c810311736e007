"""Keeps the values of an operator that works in place from drifting to infinity, to denormals or to zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from runner.core.operator_call import stored_elements

MOST_CALLS = 256  # between two restorations
# The trial of how many calls are safe handles at most this many elements, which takes some tens of milliseconds.
TRIAL_ELEMENTS_ON_CPU, TRIAL_ELEMENTS = 2**24, 2**32
SAMPLE = 1024  # This many elements of each tensor are watched.
# The shares of the values that may newly become denormal or infinite, and zero. Sums cancel to zero now and then.
MOST_ABNORMAL, MOST_ZEROS = 0.001, 0.1


class FirstValues:
    """Holds a copy of the tensors that a call overwrites."""

    def __init__(self, written: list[torch.Tensor], wait: Callable[[], None]) -> None:
        self._memory = [x.as_strided((stored_elements(x.shape, x.stride()),), (1,)) for x in written]
        self._copies, self._wait = [memory.clone() for memory in self._memory], wait

    def restore(self) -> None:
        for memory, copy in zip(self._memory, self._copies, strict=True):
            memory.copy_(copy)
        self._wait()

    def safe_calls(self, call: Callable[[], Any], elements: int) -> int:
        """Tries how many calls in a row leave the values as ordinary as one call does. A call reads `elements`."""
        budget = TRIAL_ELEMENTS_ON_CPU if self._memory[0].is_cpu else TRIAL_ELEMENTS
        most, safe = min(MOST_CALLS, budget // max(elements, 1)), 1
        if most < 2:
            return 1
        call()
        first_abnormal, first_zeros = self._unusual_shares()
        while 2 * safe <= most:
            for _ in range(safe):
                call()
            abnormal, zeros = self._unusual_shares()
            if abnormal > first_abnormal + MOST_ABNORMAL or zeros > first_zeros + MOST_ZEROS:
                break
            safe *= 2
        self.restore()
        return safe

    def _unusual_shares(self) -> tuple[float, float]:
        """Returns the share of the floats that are denormal, infinite or NaN, and the share that are zero."""
        samples = [memory[:SAMPLE] for memory in self._memory if memory.is_floating_point() and len(memory)]
        if not samples:
            return 0.0, 0.0
        # Half types are computed in float32, so it is that type's denormals that are slow.
        sizes = torch.cat([x if x.dtype == torch.float64 else x.float() for x in samples]).cpu().abs()
        is_abnormal = ~sizes.isfinite() | ((sizes > 0) & (sizes < torch.finfo(sizes.dtype).smallest_normal))
        return float(is_abnormal.float().mean()), float((sizes == 0).float().mean())
