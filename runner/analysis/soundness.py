"""Whether a machine is sound, which needs no pass marks: for a sweep that has `accept: true`, as `suite=node` does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from runner.analysis.outliers import survey
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.render.rows import times

NAMED = 5


@dataclass(frozen=True)
class Soundness:
    is_sound: bool
    line: str


def soundness(results: Sequence[Result]) -> Soundness | None:
    if not any(each.accept for each in results):
        return None
    found = survey(results)
    by_host = grouped(results, lambda each: each.node or "")
    faults = {host: [text for each in own for text in _faults(each)] for host, own in by_host.items()}
    for each in (each for each in found.outliers if each.result.status in ("ok", "skipped")):
        what = f"is {times(each.ratio)} as slow as its siblings" if each.ratio else "was skipped, unlike its siblings"
        faults[each.result.node or ""].append(f"{_name(each.result)} {what}")
    for host, own in by_host.items():
        if all(each.status == "skipped" for each in own if each.accept):
            faults[host].append("none of its checks could run")
    basis = _basis(results, bool(found.compared))
    bad = {host: own for host, own in faults.items() if own}
    if len(by_host) > 1:
        named = [f"{host} ({_some(own, 1)})" for host, own in bad.items()]
        count = f"{len(by_host) - len(bad)} of {len(by_host)} machines are sound"
        return Soundness(not bad, f"{count}{f'. NOT sound: {_some(named, NAMED)}.' if bad else f': {basis}'}")
    host = next((each.node or each.host for each in results if each.host), "this machine")
    for texts in bad.values():
        return Soundness(False, f"{host} is NOT sound: {_some(texts, 2)}.")
    return Soundness(True, f"{host} is sound: {basis}")


def _basis(results: Sequence[Result], is_compared: bool) -> str:
    """What the verdict rests on, and what it does not."""
    ran = [each for each in results if each.status == "ok"]
    devices = grouped({(each.node, each.task.device) for each in ran}, lambda each: each[1].partition(":")[0])
    where = [kind if len(own) == 1 else f"{len(own)} {kind} devices" for kind, own in sorted(devices.items())]
    said = [f"{len(ran)} task{'s' * (len(ran) != 1)} on {' and '.join(where)} came out right"]
    said.append("none is slow" if is_compared else "too few siblings to judge speed")
    if skipped := sorted({r.label or r.task.workload for r in results if r.accept and r.status == "skipped"}):
        said.append(f"skipped: {', '.join(skipped)}")
    if restarted := sorted({each.node or each.host or "" for each in results if each.details.get("restarts")}):
        said.append(f"Slurm restarted the job on {_some(restarted, NAMED)}, as after a preemption or a crash")
    return "; ".join(said) + "."


def _faults(result: Result) -> list[str]:
    name = _name(result)
    if result.status in ("wrong", "failed"):
        return [f"{name} {'is wrong' if result.status == 'wrong' else 'failed'}"]
    unfinished = [f"{name} is unfinished"] * result.is_unfinished + [f"{name} missed a pass mark"] * bool(result.missed)
    return [f"{name}: {n.observation.rstrip('.')}" for n in result.notices if n.level == "fault"] + unfinished


def _name(result: Result) -> str:
    return f"{result.label or result.task.workload} on {result.task.device}"


def _some(texts: list[str], most: int) -> str:
    return "; ".join(texts[:most]) + f"; and {len(texts) - most} more" * (len(texts) > most)
