"""Watches the outputs of the user's code through a round, and keeps the few that a judge needs to see.

Each is held against the first. Of those that differ, the earliest, the farthest and the last stand for all.
"""

from __future__ import annotations

import contextlib
import math
import sys
import time
from typing import Any

import numpy as np

from runner.backends.catalog import other_frameworks
from runner.check.compare import identical, typical_size
from runner.core.errors import WrongOutput
from runner.core.nesting import leaves
from runner.core.notice import Notice, doubt
from runner.worker.checking.output import Output, refuse_unforced
from runner.worker.timer import Block
from runner.worker.trial import Trial
from runner.workloads.user.base import UserOperation

CLOSE_CALLS = (10, 100)  # the least and the most calls in a row that are each looked at
CLOSE_S = 0.1


class OutputRecorder:
    def __init__(self, operation: UserOperation, trial: Trial, every_s: float) -> None:
        """It looks at a block's last output after `every_s` of timing, which is too seldom to move a median."""
        self.operation, self.backend, self.timer, self.every_s = operation, trial.backend, trial.timer, every_s
        self.inputs, self.judged = operation.inputs, trial.request.checked_digests is not None
        self._notices = trial.report.notices
        self.kept: dict[str, Output] = {}
        self._blocks = 0
        self._unseen_s = self._farthest = 0.0
        self.fingerprints = self.inputs.fingerprints() if self.inputs else []
        self.given = self._unrepeatable_values() if self.judged else []
        self.timer.after_block = self._after

    def look(self) -> None:
        """At the last output."""
        self._unseen_s = 0.0
        if not self.judged or not self.kept["first"].arrays:
            return
        output, first = self.read(seeded=False), self.kept["first"]
        if not identical(output.arrays, first.arrays):
            self.kept["last"] = output = output.copied()
            self.kept.setdefault("earliest", output)
            if (distance := _distance(output.arrays, first.arrays)) > self._farthest:
                self._farthest, self.kept["farthest"] = distance, output

    def look_closely(self) -> None:
        """At every one of some more calls, since a fault may miss the end of each block."""
        began, (least, most) = time.perf_counter(), CLOSE_CALLS
        for count in range(most if self.judged and self.kept["first"].arrays else 0):
            if time.perf_counter() - began > (CLOSE_S if count >= least else 10 * CLOSE_S):
                break
            self.timer.block(1)
            self.look()

    def read(self, **known: Any) -> Output:
        known = {"call": self.timer.calls, "inputs": self.fingerprints, "given": self.given, **known}
        output = Output.of(self.timer.output, self.backend, self.inputs, **known)
        if output.odd and self.inputs:
            raise WrongOutput(f"it returns a {output.odd[0]}, which may compute only when read. Return a plain array")
        return output

    def check_inputs(self) -> None:
        if self.inputs and (now := self.inputs.fingerprints()) != self.fingerprints:
            changed = [n for n, a, b in zip(self.inputs.positions, now, self.fingerprints, strict=False) if a != b]
            which = (
                f"input {changed[0]}. If it may, set workload.mutates=[{changed[0]}]"
                if changed
                else "a list among its inputs"
            )
            raise WrongOutput(f"it changed {which}")

    def doubts(self) -> list[Notice]:
        """Of code that keeps its inputs to itself. This spoils its last output, so it comes last."""
        if self.inputs or not self.judged or not self.kept["first"].arrays:
            return []
        if odd := self.kept["first"].odd:
            return [doubt("it returns a {type}, which may compute only when it is read.", type=odd[0])]
        with contextlib.suppress(Exception):  # an output may be read-only, and the code may not bear the spoiling
            self.timer.after_block = lambda block: None
            before = self.read().copied()
            for array in filter(self.backend.is_array, leaves(self.timer.output)):
                spoilt = math.nan if "float" in self.backend.live.dtype(array) else 0
                self.backend.live.write(array, np.full(tuple(array.shape), spoilt))
            written = self.read().copied()
            self.timer.block(1)
            for old, spoilt_one, new in zip(before.returned, written.returned, self.read().returned, strict=True):
                if not identical([old], [spoilt_one]) and np.array_equal(new, spoilt_one, equal_nan=True):
                    return [doubt("its output lives on between calls, so it may be replayed.")]
        return []

    def _after(self, block: Block) -> None:
        self._blocks, self._unseen_s = self._blocks + 1, self._unseen_s + block.timed_s
        if self._blocks == 1:
            refuse_unforced(self.timer.output, self.backend)
            if not any(self.backend.is_array(each) or hasattr(each, "__array__") for each in leaves(self.timer.output)):
                message = "it imports {name} and returns no array, and what {name} has queued is not waited for."
                self._notices += [
                    Notice.of("other_framework", message, "If it computes there, use framework={name}.", name=name)
                    for name in sorted(other_frameworks(self.backend.name) & sys.modules.keys())
                ]
            if self.judged or self.inputs:
                self.kept["first"] = self.read().copied()
                self.check_inputs()
        elif self._blocks == 2 or self._unseen_s >= self.every_s:
            self.look()

    def _unrepeatable_values(self) -> list[np.ndarray]:
        """The inputs' values if the same seed gives others, since the judge could then not make them for itself."""
        if self.inputs is None:
            return []
        again, values = self.inputs.draw(0), self.inputs.read()
        repeats = again is not None and identical([self.backend.live.read(each) for each in again], values)
        self.operation.seed()
        return [] if repeats else [np.array(each) for each in values]


def _distance(arrays: list[np.ndarray], first: list[np.ndarray]) -> float:
    if [(each.shape, each.dtype) for each in arrays] != [(each.shape, each.dtype) for each in first]:
        return math.inf
    worst = 0.0
    with np.errstate(all="ignore"):
        for now, then in zip(arrays, first, strict=True):
            if now.dtype.kind not in "fc":
                worst = max(worst, math.inf if np.any(now != then) else 0.0)
            elif np.any(differs := (now != then) & ~(np.isnan(now) & np.isnan(then))):
                gaps = np.abs(now - then)[differs] / (np.abs(then)[differs] + typical_size(then.reshape(-1)))
                worst = max(worst, float(np.nan_to_num(gaps, nan=math.inf, posinf=math.inf).max()))
    return worst
