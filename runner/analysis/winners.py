"""Who is fastest where, and by how much."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from runner.core.grouping import grouped
from runner.render.labels import assignments, phrase, varying
from runner.render.rows import Row, times


@dataclass(frozen=True)
class Lead:
    """A run of neighbouring sizes that have the same winners."""

    workload: str
    options: str
    sizes: str
    winners: list[str]  # several are a tie
    margin: str  # of the fastest over the next after the winners; empty if all tie
    runners_up: list[str]
    sure: bool  # all the rest are shown to be slower, or to be close


@dataclass(frozen=True)
class _Contest:
    fastest: Row
    options: str
    winners: list[str]
    runner_up: tuple[str, float] | None
    sure: bool


def leads(groups: list[list[Row]]) -> list[Lead]:
    ranks = [sorted((row for row in group if row.ratio), key=lambda row: row.ratio or 0) for group in groups]
    contests = [_contest(rank) for rank in ranks if rank]
    found = []
    for (workload, options), alike in grouped(contests, lambda c: (c.fastest.result.task.workload, c.options)).items():
        alike.sort(key=lambda contest: contest.fastest.result.task.size)
        for _, run in itertools.groupby(alike, lambda contest: (contest.winners, contest.sure)):
            found.append(_lead(workload, options, list(run)))
    return found


def _contest(rank: list[Row]) -> _Contest:
    differing = varying([row.fields for row in rank])
    naming = ["label"] if len({row.result.label for row in rank} - {None}) == len(rank) else differing
    names = [phrase({field: row.fields.get(field, "unset") for field in naming}) for row in rank]
    names = [name + " (unchecked)" * (not row.result.checked) for name, row in zip(names, rank, strict=True)]
    tied = 1 + len(list(itertools.takewhile(lambda row: row.standing == "tie", rank[1:])))
    common = {name: value for name, value in rank[0].own.items() if name not in (*differing, "workload", "size")}
    runner_up = (names[tied], rank[tied].ratio or 1.0) if rank[tied:] else None
    return _Contest(rank[0], assignments(common), sorted(names[:tied]), runner_up, rank[0].standing != "unsure")


def _lead(workload: str, options: str, run: list[_Contest]) -> Lead:
    beaten = [contest.runner_up for contest in run if contest.runner_up]
    ratios = sorted(ratio for _, ratio in beaten)
    return Lead(
        workload,
        options,
        sizes=_span([contest.fastest.fields["size"] for contest in run]),
        winners=run[0].winners,
        margin=_span([times(ratio) for ratio in ratios]),
        runners_up=list(dict.fromkeys(name for name, _ in beaten)),
        sure=run[0].sure,
    )


def _span(ordered: list[str]) -> str:
    return " to ".join(dict.fromkeys(ordered[:1] + ordered[-1:]))
