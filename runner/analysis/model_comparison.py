"""Compares two sides on a whole model, and finds what each of its operators adds to the change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from runner.analysis.shares import Breakdown, operator_names
from runner.core.model_pass import ModelPass, model_passes
from runner.core.result import Result
from runner.core.statistics import Estimate
from runner.core.verdict import verdict

Row = tuple[Result | None, Result | None]  # the two sides of one comparison


class Term(NamedTuple):
    """A task that counts in a model's time, and has a time on both sides."""

    a: Result
    b: Result
    calls_a: float
    calls_b: float

    def totals_s(self, metric: str) -> tuple[float, float]:
        return self.calls_a * self.a.metrics[metric], self.calls_b * self.b.metrics[metric]


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """The verdict on one pass of a model. If any operator is `untimed`, it is a verdict on the others only."""

    name: str
    passes: tuple[ModelPass[Result], ModelPass[Result]] = field(repr=False)
    untimed: int  # how many operators lack a time on either side
    a_s: float
    b_s: float
    ratio: Estimate | None
    verdict: str

    @property
    def size(self) -> int:
        return max(side.size for side in self.passes)

    def to_json(self) -> dict[str, Any]:
        ratio = (self.ratio.value, self.ratio.lo, self.ratio.hi) if self.ratio else (None, None, None)
        figures = dict(zip(("ratio", "ratio_lo", "ratio_hi"), ratio, strict=True))
        counts = {"operators": self.size, "untimed": self.untimed, "covered": Breakdown.of(self.passes[0]).covered}
        return {"name": self.name, "verdict": self.verdict, **figures, **counts}


class Contribution(NamedTuple):
    """The place of one comparison in a model."""

    model: ModelComparison
    name: str
    calls: float
    totals_s: tuple[float, float] | None  # of all its calls on each side; None if it does not count in the model's time

    @property
    def change_s(self) -> float | None:
        return self.totals_s[1] - self.totals_s[0] if self.totals_s else None

    @property
    def rank(self) -> float:
        """Sorts a model's operators by how much of the change they explain. Those without a time come last."""
        return 1 if self.change_s is None else -abs(self.change_s)


def contributions(
    rows: Sequence[Row],
    metric: str,
    threshold: float,
    estimate: Callable[[list[Term], int], Estimate],
    is_timed: Callable[[int], bool],
) -> dict[int, list[Contribution]]:
    """Returns the places that the rows have in models, by the row's index.

    `estimate` gives a model's ratio from its terms and the number of models. `is_timed` says whether a row has a ratio.
    """
    rows = [_with_parts_on_both_sides(*row) for row in rows]
    found: dict[int, list[Contribution]] = defaultdict(list)
    matched = list(_matching_passes(rows))
    for passes in matched:
        parts = [_parts_by_row(passes, side, rows) for side in (0, 1)]
        timed = {index: (a, b) for index, (a, b) in enumerate(rows) if a and b and is_timed(index)}
        timed = {index: row for index, row in timed.items() if index in parts[0] and index in parts[1]}
        (calls_a, untimed_a), (calls_b, untimed_b) = (_calls(passes[side], side, timed, metric) for side in (0, 1))
        terms = {index: Term(*timed[index], calls_a[index], calls_b[index]) for index in {*calls_a} & {*calls_b}}
        a_s, b_s = (sum(term.totals_s(metric)[side] for term in terms.values()) for side in (0, 1))
        ratio = estimate(list(terms.values()), len(matched)) if terms else None
        name = " → ".join(dict.fromkeys(side.name for side in passes))
        outcome = verdict(ratio, threshold) if ratio else "missing"
        model = ModelComparison(name, passes, max(untimed_a, untimed_b), a_s, b_s, ratio, outcome)
        for index, own in (parts[0] | parts[1]).items():
            totals_s = terms[index].totals_s(metric) if index in terms else None
            found[index].append(Contribution(model, operator_names(own), sum(p["times"] for p in own), totals_s))
    return found


def _with_parts_on_both_sides(a: Result | None, b: Result | None) -> Row:
    """An older sweep may be of the same suite before it had `calls`."""
    if a and b and bool(a.parts) != bool(b.parts):
        return replace(a, parts=a.parts or b.parts), replace(b, parts=a.parts or b.parts)
    return a, b


def _identity(result: Result | None) -> tuple[str, str] | None:
    return (result.sweep, result.key) if result else None


def _matching_passes(rows: Sequence[Row]) -> Iterator[tuple[ModelPass[Result], ModelPass[Result]]]:
    """Pairs each pass of side A with that of side B which has most of its operators. A suite may have been renamed."""
    sides = [{_identity(result): result for row in rows if (result := row[side]) and result.parts} for side in (0, 1)]
    passes_a, passes_b = (model_passes(list(results.values())) for results in sides)
    members_b = [{_identity(use.item) for use in candidate.uses} for candidate in passes_b]
    for own in passes_a:
        members = {_identity(use.item) for use in own.uses}
        partners = {_identity(b) for a, b in rows if _identity(a) in members}
        scores = [
            (len(partners & others), sum(other.conditions.get(k) == v for k, v in own.conditions.items()))
            for other, others in zip(passes_b, members_b, strict=True)
        ]
        best = [other for other, score in zip(passes_b, scores, strict=True) if score[0] and score == max(scores)]
        yield from ((own, other) for other in [same for same in best if same.name == own.name] or best)


def _parts_by_row(
    passes: tuple[ModelPass[Result], ModelPass[Result]], side: int, rows: Sequence[Row]
) -> dict[int, list[dict[str, Any]]]:
    """Returns the operators that each row stands for on one side. The other side must be of its pass too."""
    parts = defaultdict(list)
    for use in passes[side].uses:
        parts[_identity(use.item)].append(use.part)
    others = {None, *(_identity(use.item) for use in passes[1 - side].uses)}
    return {
        index: parts[_identity(row[side])]
        for index, row in enumerate(rows)
        if _identity(row[side]) in parts and _identity(row[1 - side]) in others
    }


def _calls(
    model_pass: ModelPass[Result], side: int, timed: dict[int, tuple[Result, Result]], metric: str
) -> tuple[dict[int, float], int]:
    """Returns how often each row counts on one side, and how many operators have no row with a time.

    Of an operator's settings, the one that is fastest over both sides counts, which favours neither.
    """
    by_result = {_identity(row[side]): index for index, row in timed.items()}
    calls: dict[int, float] = defaultdict(int)
    untimed = model_pass.absent
    for uses in model_pass.operators:
        if times := {by_result[key]: use.part["times"] for use in uses if (key := _identity(use.item)) in by_result}:
            fastest = min(times, key=lambda index: sum(result.metrics[metric] for result in timed[index]))
            calls[fastest] += times[fastest]
        else:
            untimed += 1
    return calls, untimed
