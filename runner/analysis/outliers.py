"""The hosts and devices that are slower than their siblings, or wrong. Siblings are like hardware at one task."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from runner.analysis.fleet_statistics import Sample, excesses, too_slow
from runner.analysis.peers import PAIR_FIELDS, pair_of
from runner.analysis.provenance import facts
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.same_work import work_key
from runner.core.units import duration
from runner.render.asides import Aside
from runner.render.columns import Column, filled
from runner.render.labels import labels
from runner.render.rows import times

SIBLINGS = 4
THRESHOLD = 0.05
SHOWN = 5


@dataclass(frozen=True)
class Outlier:
    result: Result
    ratio: float | None  # its time over its siblings' median; None if it has no time
    siblings: Sequence[Result] = field(repr=False)

    @property
    def owner(self) -> tuple[str, str]:
        return _owner(self.result)

    def differences(self) -> list[str]:
        """Where its environment is not that of most siblings."""
        theirs = [
            facts([each.environment])
            for each in self.siblings[:: len(self.siblings) // 25 + 1]
            if each is not self.result and each.environment
        ]
        own, found = facts([self.result.environment]), []
        for name in sorted({name for each in (own, *theirs) for name in each}) if own and theirs else ():
            usual, count = Counter(each.get(name, "none") for each in theirs).most_common(1)[0]
            if own.get(name, "none") != usual and 2 * count > len(theirs) and "VISIBLE_DEVICES" not in name:
                found.append(f"{name.removesuffix('_bytes')} is {own.get(name, 'none')}, not {usual}")
        return found + self.result.details.get("faults", [])

    def to_json(self) -> dict[str, Any]:
        result, (host, device) = self.result, self.owner
        about = {name: getattr(result, name) for name in ("status", "reason", "label", "sweep")}
        found = {"task": result.task.to_json(), "host": host, "device": device, "ratio": self.ratio}
        return found | about | {"differences": self.differences()}


@dataclass(frozen=True)
class Survey:
    outliers: list[Outlier]
    compared: int  # results that had enough siblings
    lonely: int  # and those that had not
    most_siblings: int


def survey(results: Iterable[Result], threshold: float = THRESHOLD) -> Survey:
    """Where a device did a task more than once, the last counts: a host that has been mended is not accused."""
    results = sorted(
        (each for each in results if each.host and each.status != "pending"), key=lambda r: r.ended_at or 0
    )
    groups = _siblings(results)
    timed = [[each for each in group if each.metrics.get("time_s")] for group in groups]
    alike = [own for group in timed for own in grouped(group, lambda r: (r.code, "timeline" in r.details)).values()]
    enough = [group for group in alike if len(set(map(_owner, group))) >= SIBLINGS]
    samples = [[_sample(each) for each in group] for group in enough]
    over = list(map(excesses, samples))
    slow = sorted(too_slow(samples, math.log1p(threshold))) if samples else []
    crowd = Counter(task for task, _ in slow)
    found = [
        Outlier(enough[task][place], math.exp(over[task][place]), enough[task])
        for task, place in slow
        # Where many of one host's pairs are slower, that is how it is wired.
        if crowd[task] <= max(2, len(enough[task]) / 4) or len(set(map(pair_of, enough[task]))) == 1
    ]
    for group, working in zip(groups, timed, strict=True):
        is_usual = len(working) >= max(SIBLINGS - 1, len(group) * 0.6)
        found += [
            Outlier(each, None, working)
            for each in group
            if each.status == "wrong" or (each.status != "ok" and is_usual)
        ]
    found += _absent(results)
    compared = sum(map(len, enough))
    return Survey(
        found,
        compared,
        sum(map(len, timed)) - compared,
        max((len(set(map(_owner, group))) for group in alike), default=0),
    )


def _siblings(results: list[Result]) -> list[list[Result]]:
    hardware = {_owner(each): name for each in results if (name := each.environment.get("device", {}).get("name"))}
    usual = {kind: Counter(names).most_common(1)[0][0] for kind, names in _models(hardware).items()}
    has_hosts = len({each.host for each in results}) >= SIBLINGS  # then a pair of devices is held against the same pair
    works: dict[str, str] = {}

    def work(result: Result) -> tuple[object, ...]:
        task = result.task
        if task.id not in works:
            threads = [] if task.device_kind == "cpu" else ["threads"]
            works[task.id] = work_key(task, result.declared, ["python", *PAIR_FIELDS, *threads])
        model = hardware.get(_owner(result)) or usual.get(task.device_kind)  # one that failed at once names none
        pair = pair_of(result) if has_hosts else None
        if task.options.get("route") == "p2p" and not pair_of(result):  # the next device may be on another socket
            pair = task.device_index, -1
        return works[task.id], task.device_kind, model, pair, result.side

    return [
        list({(_owner(each), pair_of(each)): each for each in group}.values())
        for group in grouped(_latest(results), work).values()
    ]


def _latest(results: list[Result]) -> Iterable[Result]:
    return {(each.host, each.task.id, each.side): each for each in results}.values()


def _models(hardware: dict[tuple[str, str], str]) -> dict[str, list[str]]:
    by_kind = grouped(hardware, lambda owner: owner[1].partition(":")[0])
    return {kind: [hardware[owner] for owner in owners] for kind, owners in by_kind.items()}


def _absent(results: list[Result]) -> Iterator[Outlier]:
    """A device that nearly all hosts of a `hosts=` sweep have, on those that lack it. It got no task there."""
    for own in grouped((each for each in results if each.node), lambda each: each.sweep).values():
        hosts = {each.node: each.host for each in own}
        for device, ran in grouped(own, lambda each: each.task.device).items():
            lacking = hosts.keys() - {each.node for each in ran}
            for node in sorted(map(str, lacking)) if len(hosts) >= SIBLINGS and len(lacking) <= len(hosts) / 4 else ():
                reason = f"it has no {device}, which {len(hosts) - len(lacking)} of {len(hosts)} hosts have"
                known = {"reason": reason, "label": ran[0].label, "declared": ran[0].declared, "node": node}
                yield Outlier(Result(ran[0].sweep, hosts[node], ran[0].task, "skipped", **known), None, ran)  # type: ignore[arg-type]


def _owner(result: Result) -> tuple[str, str]:
    return result.node or result.host or "", result.task.device


def _sample(result: Result) -> Sample:
    time_s = result.metrics["time_s"]  # an interval from three or four rounds reaches about three standard errors
    return Sample(_owner(result), math.log(time_s), math.log(result.metrics.get("time_hi_s", time_s) / time_s) / 3)


def as_asides(outliers: list[Outlier]) -> list[Aside]:
    """One for each device, the worst first."""
    found = []
    ordered = sorted(outliers, key=lambda each: -(each.ratio or math.inf))
    for (host, device), own in grouped(ordered, lambda each: each.owner).items():
        ratios, shown = [each.ratio for each in own if each.ratio], own[:SHOWN]
        states = Counter(each.result.status for each in own if not each.ratio)
        said = [f"{status} at {_tasks(count)}" for status, count in states.items()]
        said += [f"{times(median(ratios))} as slow as its siblings at {_tasks(len(ratios))}"] if ratios else []
        differences = dict.fromkeys(text.rstrip(".") for each in shown for text in each.differences())
        unlike = f"Unlike them: {'; '.join(differences)}" if differences else "Nothing on record sets it apart"
        names = labels([replace(each.result, node=None, sweep="") for each in shown])
        columns = [
            Column("task", [_with_pair(name, each.result) for name, each in zip(names, shown, strict=True)]),
            Column("time", [duration(e.result.metrics["time_s"]) if e.ratio else e.result.status for e in shown], True),
            Column(
                "siblings", [duration(e.result.metrics["time_s"] / e.ratio) if e.ratio else "" for e in shown], True
            ),
            Column("ratio", [times(each.ratio) if each.ratio else "" for each in shown], right=True),
            Column("reason", [(each.result.reason or "")[:200] for each in shown]),
        ]
        found.append(Aside(f"{host} {device}: {', '.join(said)}. {unlike}.", filled(columns)))
    return found


def _with_pair(name: str, result: Result) -> str:
    return f"{name} to {pair[1]}" if (pair := pair_of(result)) and "peer=" not in name else name


def _tasks(count: int) -> str:
    return f"{count} task{'s' * (count != 1)}"
