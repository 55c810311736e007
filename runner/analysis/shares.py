"""Adds up the operators of `suite=llm`, each timed alone, to an estimate for one pass of the model."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from runner.core.grouping import grouped
from runner.core.result import Result


class Use(NamedTuple):
    """One operator of a pass, with a result that measured it. Operators of equal shapes share a result."""

    result: Result
    part: dict[str, Any]  # an element of `Result.parts`: the operator's name, its pass, and how often it runs


class Share(NamedTuple):
    """What one task contributes to a pass."""

    operators: list[str]
    calls: int
    result: Result

    @property
    def time_s(self) -> float | None:
        return self.calls * self.result.metrics["time_s"] if self.result.status == "ok" else None


def pass_shares(uses: list[Use]) -> list[Share]:
    """Returns the share of each task in one pass. Tasks without a time come first, and then the longest."""

    def call_s(use: Use) -> float:
        return use.result.metrics["time_s"] if use.result.status == "ok" else math.inf

    # If a setting such as the layout is swept, an operator has several results, and the fastest one counts.
    fastest = [min(group, key=call_s) for group in grouped(uses, lambda use: use.part["operator"]).values()]
    shares = [
        Share([use.part["operator"] for use in group], sum(use.part["times"] for use in group), group[0].result)
        for group in grouped(fastest, lambda use: use.result.key).values()
    ]
    return sorted(shares, key=lambda share: -(share.time_s or math.inf))
