"""Summarises the rankings for the report's table "Who is fastest": who wins at which sizes, and by how much."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from runner.core.grouping import grouped
from runner.render.labels import assignments, describe, varying
from runner.render.rows import Row
from runner.render.text import ratio_text


class Lead(NamedTuple):
    """One row of that table: a range of neighbouring sizes that have the same winners."""

    workload: str
    options: str
    sizes: str
    winners: list[str]  # there are several if they tie
    margin: str  # the ratio of the runner-up's time to the fastest; it is "" if all tie
    runners_up: list[str]
    sure: bool  # whether every other result is shown to be either slower or close


class _Outcome(NamedTuple):
    """The outcome of one group of comparable results."""

    fastest: Row
    options: str  # what tells this group from others of its workload, apart from the size
    winners: list[str]
    runner_up: tuple[str, float] | None  # the name and the ratio of the fastest result after the winners
    sure: bool


def leads(groups: list[list[Row]]) -> list[Lead]:
    rankings = [sorted((row for row in group if row.ratio), key=lambda row: row.ratio or 0) for group in groups]
    outcomes = [_outcome(ranking) for ranking in rankings if ranking]
    all_leads = []
    for group in grouped(outcomes, lambda outcome: (outcome.fastest.result.task.workload, outcome.options)).values():
        group.sort(key=lambda outcome: outcome.fastest.result.task.size)
        all_leads += [_lead(list(run)) for _, run in itertools.groupby(group, lambda o: (o.winners, o.sure))]
    return all_leads


def _outcome(ranking: list[Row]) -> _Outcome:
    """Sums up one group, whose rows are given fastest first."""
    fastest, differing = ranking[0], varying([row.fields for row in ranking])
    name_fields = ["label"] if len({row.result.label for row in ranking} - {None}) == len(ranking) else differing
    names = [describe(row.fields, name_fields) + ("" if row.result.checked else " (unchecked)") for row in ranking]
    tied = 1 + len(list(itertools.takewhile(lambda row: row.closeness == "tie", ranking[1:])))
    options = {k: v for k, v in fastest.varying_fields.items() if k not in (*differing, "workload", "size")}
    runner_up = (names[tied], ranking[tied].ratio or 1.0) if tied < len(ranking) else None
    return _Outcome(fastest, assignments(options), sorted(names[:tied]), runner_up, fastest.closeness != "unsure")


def _lead(outcomes: list[_Outcome]) -> Lead:
    """Merges the outcomes of neighbouring sizes, which are given smallest first."""
    first, runners_up = outcomes[0], [outcome.runner_up for outcome in outcomes if outcome.runner_up]
    sizes = _range_text([outcome.fastest.fields.get("size", "") for outcome in outcomes])
    margin = _range_text(list(map(ratio_text, sorted(ratio for _, ratio in runners_up))))
    names = list(dict.fromkeys(name for name, _ in runners_up))
    return Lead(first.fastest.result.task.workload, first.options, sizes, first.winners, margin, names, first.sure)


def _range_text(ordered: list[str]) -> str:
    """Returns "FIRST to LAST", or just one of them if they are equal."""
    return " to ".join(dict.fromkeys(ordered[:1] + ordered[-1:]))
