"""Who is fastest where, and by how much."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from runner.analysis.labels import assignments, grouped, phrase, varying
from runner.analysis.rows import Row, times


@dataclass(frozen=True)
class Lead:
    """A run of neighbouring sizes that have the same winners."""

    workload: str
    options: str
    sizes: str
    winners: list[str]  # several are a tie
    margin: str  # over the fastest of the rest; empty if all tie
    runners_up: list[str]
    proven: bool  # False for a tie that is only for want of intervals


@dataclass(frozen=True)
class _Contest:
    fastest: Row
    winners: list[str]
    runner_up: tuple[str, float] | None
    proven: bool


def leads(groups: list[list[Row]]) -> list[Lead]:
    ranks = [sorted((row for row in group if row.ratio), key=lambda row: row.ratio or 0) for group in groups]
    found = []
    for workload, rivalries in grouped(filter(None, ranks), lambda rank: rank[0].result.task.workload).items():
        rows = [row for rank in rivalries for row in rank]
        rivals = [name for name in varying([row.fields for row in rows]) if not all(r.names_work(name) for r in rows)]
        contests = [_contest(rank, rivals) for rank in rivalries]
        for options, alike in grouped(contests, _options).items():
            alike.sort(key=lambda contest: contest.fastest.result.task.size)
            for _, run in itertools.groupby(alike, lambda contest: (contest.winners, contest.proven)):
                found.append(_lead(workload, options, list(run)))
    return found


def _contest(rank: list[Row], rivals: list[str]) -> _Contest:
    def name(row: Row) -> str:
        return phrase({field: row.fields.get(field, "unset") for field in rivals})

    winners = [row for row in rank if row.tied] or rank[:1]
    beaten = [(name(row), row.ratio or 1.0) for row in rank[1:] if not row.tied]
    proven = all(row.interval_s for row in winners)
    return _Contest(rank[0], sorted(map(name, winners)), beaten[0] if beaten else None, proven)


def _options(contest: _Contest) -> str:
    row = contest.fastest
    return assignments({name: value for name, value in row.own.items() if "." in name and row.names_work(name)})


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
        proven=run[0].proven,
    )


def _span(ordered: list[str]) -> str:
    return " to ".join(dict.fromkeys(ordered[:1] + ordered[-1:]))
