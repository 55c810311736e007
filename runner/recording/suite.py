"""A recorded suite: which blocks it keeps, what it leaves out, and its text."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import yaml

from runner.core.units import counted
from runner.recording.call_tree import CallTree, Share
from runner.recording.outermost import Block, Operators, added_up


@dataclass(frozen=True)
class RecordedSuite:
    blocks: list[Block]  # longest first
    left_out: list[Share]  # longest first
    operators_s: float  # of one pass, including what is left out
    pass_s: float | None
    device: str
    is_kernel_time: bool  # the times are those of an accelerator's kernels

    @classmethod
    def covering(cls, cover: float, operators: Operators, tree: CallTree) -> RecordedSuite:
        """Keeps the longest blocks, until they have the share `cover` of the operators' time."""
        blocks = operators.blocks
        total_s = math.fsum(part.time_s for parts in (blocks, operators.left_out) for part in parts)
        before_s = accumulate((block.time_s for block in blocks), initial=0.0)
        kept = [block for block, time_s in zip(blocks, before_s, strict=False) if time_s < cover * total_s]
        dropped = blocks[len(kept) :]
        why = f"the longer blocks reach --cover {cover * 100:g}%"
        shortest = Share(counted(len(dropped), "short block"), why, sum(block.time_s for block in dropped))
        return cls(
            kept, added_up([*operators.left_out, shortest]), total_s, tree.pass_s, tree.device, tree.is_kernel_time
        )

    @property
    def covered(self) -> float:
        return min(1.0, math.fsum(block.time_s for block in self.blocks) / self.operators_s)

    @property
    def caveats(self) -> list[Share]:
        return added_up([caveat for block in self.blocks for caveat in block.caveats])

    def text(self) -> str:
        """Returns the YAML. It names nothing that was left out, since those names may be the user's own."""
        recorded = {"pass_s": self.pass_s and _rounded(self.pass_s), "operators_s": _rounded(self.operators_s)}
        where = {"device": self.device, "times_of": "kernels" if self.is_kernel_time else None}
        head = {
            "description": f"The operators of one pass of a model. They are {self.covered:.1%} of its operators' time.",
            "recorded": {key: value for key, value in (recorded | where).items() if value},
        }
        lines = [*_yaml_lines(head), "blocks:"]
        for block in self.blocks:
            calls = round(block.calls) if math.isclose(block.calls, round(block.calls)) else _rounded(block.calls)
            keys = block.keys | {"calls": calls, "recorded_s": _rounded(block.time_s / block.calls)}
            lines += [f"  # {caveat.name}: {caveat.why}." for caveat in block.caveats]
            lines += [f"  {line}" for line in _yaml_lines([keys])]
        return "\n".join(lines) + "\n"


def _yaml_lines(data: Any) -> list[str]:
    return yaml.safe_dump(data, sort_keys=False, width=math.inf, allow_unicode=True).splitlines()


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
