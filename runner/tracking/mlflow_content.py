"""What MLflow is told of a result, cut to what it accepts: one bad name or value would lose the whole batch."""

from __future__ import annotations

import json
import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import yaml

from runner.analysis.profiles import profiles
from runner.backends.catalog import frameworks
from runner.config import repeating
from runner.core.redaction import redact
from runner.core.result import Result
from runner.core.task import Job, Task, digest
from runner.host import machine
from runner.render import asides
from runner.render.html.chart import COLOURS, GREY
from runner.render.markup import escaped
from runner.render.rows import Row
from runner.render.text import one_line
from runner.storage.folder import SweepFolder
from runner.tracking import mlflow_view

SAMPLES = "sample_s"
OPTIONAL_TAGS = ("check", "verdict", "reason", "missed", "warnings", "not_finite", "bound", "mechanism", "time", "rate")

_USUAL = Task("", "", "cpu", 0).flat()
_MAX_NAME = 250
_MAX_VALUE = 5000  # the least of the limits that MLflow 3 servers put on params and tags
_MAX_RUN_NAME = 250
_MAX_SAMPLES = 50  # each is a row to write, and the folder has them all
_MAX_LOG_BYTES = 2**20


@dataclass(frozen=True)
class Values:
    params: dict[str, str]
    metrics: list[tuple[str, float, int]]  # name, value, step
    tags: dict[str, str]


def values(folder: SweepFolder, result: Result) -> Values:
    fields = {**result.task.flat(), "side": result.side, "pair": result.pair}
    params = {_name(name): text(value) for name, value in fields.items() if value is not None}
    comparison = result.comparison or {}
    ratios = {name: value for name, value in comparison.items() if name.startswith("ratio") and value}
    figures = {**result.metrics, **ratios, "size": result.task.size}  # params are text, which the UI sorts as text
    metrics = [(_name(name), float(value), 0) for name, value in figures.items() if math.isfinite(value)]
    metrics = readable_metrics(result) + metrics
    if result.status == "ok":
        samples = [sample for each in result.rounds for sample in each.samples_s]
        steps = range(0, len(samples), math.ceil(len(samples) / _MAX_SAMPLES) or 1)
        metrics += [(SAMPLES, samples[step], step) for step in steps if math.isfinite(samples[step])]
    for point in result.details.get("timeline", []):
        step = round(point["at_s"] * 1000)
        metrics += [(f"timeline_{name}", float(value), step) for name, value in point.items() if name != "at_s"]
    tags = {
        "sweep": result.sweep,
        "task_id": result.task.id,
        "status": result.status,
        "host": result.host,
        "checked": text(result.checked),
        "reason": result.reason,
        "missed": "; ".join(result.missed),
        "warnings": "; ".join(result.warnings),
        # MLflow would store infinity as 1.8e308, which ruins every chart.
        "not_finite": ", ".join(f"{name}={value}" for name, value in figures.items() if not math.isfinite(value)),
        "bound": result.bound,
        "mechanism": result.mechanism,
        "check": result.details.get("check") or ("unchecked" if result.status == "ok" and not result.checked else None),
        "verdict": comparison.get("verdict"),
        "label": result.label,
        "commit": result.commit,
        "code": result.code,
    }
    theirs = {
        _name(f"user.{k}" if k in tags or k.startswith("mlflow.") else k): text(v) for k, v in result.tags.items()
    }
    row, job = Row(result, {}, {}, ""), folder.job(result.key)
    later = {  # a tag of the user's keeps such a name
        "time": f"{row.text('time_s')} {row.spread}".strip(),
        "rate": row.rate,
        "size_name": job.size_name,
        "command": repeating.command(job, folder.manifest),
        "mlflow.source.git.commit": result.commit,
        "mlflow.runColor": _colour(result.task.framework),
    }
    theirs = {name: text(value) for name, value in later.items() if value} | theirs
    return Values(params, metrics, theirs | {name: text(value) for name, value in tags.items() if value})


def readable_metrics(result: Result) -> list[tuple[str, float, int]]:
    """The UI gives three decimals or all of them, and has only linear axes."""
    found = {}
    if 0 < (time_s := result.metrics.get("time_s", 0)) < math.inf:
        found["time_us"] = float(f"{time_s * 1e6:.4g}")
    found["log2_size"] = math.log2(result.task.size or 1)
    for name in (name for name in mlflow_view.CHARTED if 0 < result.metrics.get(name, 0) < math.inf):
        found[f"log10_{name}"] = math.log10(result.metrics[name])
    return [(name, round(value, 6 if name == "time_us" else 3), 0) for name, value in found.items()]


def _colour(framework: str) -> str:
    names = [each.name for each in frameworks()]
    return COLOURS[names.index(framework) % len(COLOURS)] if framework in names else GREY


def description(folder: SweepFolder, result: Result, report_page: str) -> str:
    """Markdown. Reasons go in an indented block, where it reads nothing as markup."""
    notes = [
        result.reason or "",
        *(f"Missed a pass mark: {each}" for each in result.missed),
        *result.warnings,
        *result.details.get("notes", []),
    ]
    block = "\n".join(f"    {line}" for note in notes for line in note.splitlines())
    workload, where = result.task.workload, folder.manifest.working_dir
    chart_page = f"{report_page}&workload={quote(workload, safe='')}"
    links = f"[Chart of {escaped(workload)}]({chart_page}) · [Report of this sweep]({report_page})"
    commit = f" at commit {result.commit[:12]}" if result.commit else ""
    command, row = one_line(repeating.command(folder.job(result.key), folder.manifest)), Row(result, {}, {}, "")
    fence = "`" * (1 + max(map(len, re.findall("`+", command)), default=0))  # a block would not wrap
    parts = [
        " · ".join(filter(None, [f"{row.text('time_s')} {row.spread}".strip(), row.rate, links])),
        block,
        f"To repeat it, in {escaped(where)}{commit}: {fence} {command} {fence}",
        asides.as_markdown(profiles([result])),
    ]
    return text("\n\n".join(filter(None, parts)))


def files(folder: SweepFolder, result: Result) -> dict[str, str]:
    job, summary = folder.job(result.key), result.summary()
    environment = {"worker": summary.pop("environment"), "sweep": folder.manifest.environment}  # their hosts may differ
    config = {name: job.to_json()[name] for name in ("task", "measure", "expect", "timeout", "roofline")}
    found = {
        "config.yaml": yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
        "environment.json": json.dumps(environment, indent=1),
        "result.json": json.dumps(summary, indent=1),
        "log.txt": _tail(folder.log_path(result.key)) or (result.reason if result.status == "failed" else ""),
    }
    if "operators" in result.details:
        found["trace.json"] = machine.read(folder.trace_path(result.key))
    return {name: redact(content) for name, content in found.items() if content}


def run_names(jobs: list[Job]) -> dict[str, str]:
    """By key: label, workload, framework and size. Then what tells it from the sweep's others, and what is not at its
    default, which tells it from those of other sweeps."""
    alike: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        alike[
            f"{job.label + ': ' if job.label else ''}{job.task.workload} {job.task.framework} {job.task.size}"
        ].append(job)
    names = {}
    for stem, group in alike.items():
        rows = [{**job.task.flat(), "side": job.side, "host": job.node} for job in group]
        fields = dict.fromkeys(name for row in rows for name in row)
        varied = [name for name in fields if any(row.get(name) != rows[0].get(name) for row in rows)]
        for job, row in zip(group, rows, strict=True):
            words = [
                _word(name, row[name])
                for name in fields
                if row.get(name) is not None and (name in varied or _is_chosen(job, name, row[name]))
            ]
            names[job.key] = text(" ".join([stem, *words]), _MAX_RUN_NAME)
    return names


def text(value: Any, limit: int = _MAX_VALUE) -> str:
    """A value as it is written in a config. The middle of a long one goes, since a traceback ends in its cause."""
    whole = value if isinstance(value, str) else json.dumps(value)
    whole = redact(whole).encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return whole if len(whole) <= limit else f"{whole[: limit // 2]}…{whole[-(limit // 2 - 1) :]}"


def _is_chosen(job: Job, name: str, value: Any) -> bool:
    if name.startswith("options."):
        option = name.split(".")[1]
        is_shown = option in job.declared.chosen and option not in (*job.declared.in_label, "inputs", "reference")
        return is_shown and not job.parts and not (option in job.declared.sized and value == job.task.size)
    usual = _USUAL | {"sync": "each" if job.declared.transfer and not job.declared.is_collective else "batch"}
    return name not in ("workload", "framework", "size", "threads") and value != usual.get(name)


def _word(name: str, value: Any) -> str:
    return text(value) if name in ("device", "dtype", "mode") else f"{name.removeprefix('options.')}={text(value)}"


def _name(name: str) -> str:
    clean = re.sub(r"[^\w.\- ]", "_", name)
    return (
        name
        if clean == name and name.strip(".") and not name.startswith("..") and len(name) <= _MAX_NAME
        else f"{clean[: _MAX_NAME - 13]}-{digest(name)}"
    )


def _tail(path: os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_LOG_BYTES))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
