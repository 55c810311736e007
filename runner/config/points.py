"""From one point of a sweep, as plain values, to its jobs."""

from __future__ import annotations

import functools
import inspect
import json
import math
import os
import re
import shutil
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from runner.config.composition.trees import Tree, interpolated
from runner.config.values.coercion import build, coerce, field_types
from runner.config.values.schema import SWEEP_KEYS, PointConfig
from runner.config.values.sizes import parse_duration, parse_sizes
from runner.config.values.spellings import choose
from runner.core.dtypes import DTYPES
from runner.core.errors import Skip, UsageError, running_users_code, suggest
from runner.core.loading import file_of, load
from runner.core.metrics import METRICS
from runner.core.task import ALL_CORES, Job, Measure, Task, device_name, field_values, flatten, from_fields
from runner.workloads.base import BaseWorkload

WORKLOAD_KEYS = ("_target_", "name", "sizes")  # in a workload's YAML, and not options
MAX_THREADS = 4096


def workload_class(tree: Tree, folders: list[Path]) -> tuple[str, type[BaseWorkload]]:
    name, target = tree["workload"]["name"], tree["workload"].get("_target_")
    if not isinstance(target, str):
        raise UsageError(f"workload/{name}.yaml needs `_target_: FILE.py:Class`, naming its Workload.")
    located = locate(target, "workload", tuple(folders))
    return located, _load_workload(located, name)


@functools.cache
def locate(target: str, group: str, folders: tuple[Path, ...]) -> str:
    """A class in a user's file, with the file's whole path. It is looked for in the config folders, then here."""
    file, name = file_of(target), re.split(r"[:.]", target)[-1]
    if target.startswith("runner.") and not file:
        return target
    relative = Path(os.path.expanduser(file or target.rpartition(".")[0].replace(".", "/") + ".py"))
    for folder in (*(each for root in folders for each in (root / group, root)), Path.cwd()):
        if (folder / relative).is_file():
            return f"{(folder / relative).resolve()}:{name}"
    if file:
        raise UsageError(f"cannot find {file}, the `_target_` of a {group}. Put it beside the YAML file.")
    return target


@functools.cache
def _load_workload(target: str, name: str) -> type[BaseWorkload]:
    try:
        found = load(target)
        if not (isinstance(found, type) and issubclass(found, BaseWorkload) and is_dataclass(found)):
            raise UsageError(f"{target} is not a subclass of runner.Workload.")
        if inspect.get_annotations(found) and "__dataclass_fields__" not in vars(found):
            raise UsageError(f"{target} has options, so it needs `@dataclass(frozen=True)` above it.")
        if missing := sorted(found.__abstractmethods__):
            raise UsageError(f"{target} lacks the method {missing[0]}.")
        field_types(found)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {target} for workload={name}: {type(error).__name__}: {error}") from None
    return found


def resolve(tree: Tree, folders: list[Path], extra_keys: set[str]) -> list[Job]:
    """`extra_keys` are the user's own, there for interpolations to refer to."""
    tree = interpolated(tree)
    point = {key: value for key, value in tree.items() if key not in (*SWEEP_KEYS, "suite", *extra_keys)}
    config = build(PointConfig, point)
    _check_ranges(config)
    if config.llm and config.llm["part"] is None:
        return []
    name, (target, cls) = tree["workload"]["name"], workload_class(tree, folders)
    with running_users_code(f"workload={name}"):
        options = {key: value for key, value in tree["workload"].items() if key not in WORKLOAD_KEYS}
        first, *larger = (
            [_job(tree, config, folders, target, *each) for each in found]
            for found in _validated(name, build(cls, options, "workload."), config)
        )
    rungs = [[{"size": job.task.size, "options": job.task.options} for job in jobs] for jobs in larger]
    return [replace(job, larger=own) for job, *own in zip(first, *rungs, strict=True)] if larger else first


def _job(
    tree: Tree,
    config: PointConfig,
    folders: list[Path],
    target: str,
    workload: BaseWorkload,
    size: int,
    skip: str | None,
) -> Job:
    name, declared = tree["workload"]["name"], workload.declaration()
    measure, framework = config.measure, config.framework
    if measure.cache == "cold" and measure.sync == "batch":
        raise UsageError(
            "measure.cache=cold evicts before each iteration, so it cannot have measure.sync=batch. Drop one."
        )
    duration = None if measure.duration is None else parse_duration(str(measure.duration))
    waits = workload.must_wait_each() or (config.passes == "backward" and workload.renews_forward)
    usual_sync = "each" if (declared.transfer and not declared.is_collective) or measure.cache == "cold" else "batch"
    # As under torchrun. Several ranks' teams of threads would spin, and hold each other up.
    threads = 1 if config.threads is None and declared.is_collective else config.threads
    task = Task(
        workload=name,
        framework=framework.name,
        device=device_name(config.device.kind, config.device.index),
        size=size,
        dtype=config.dtype,
        tf32=config.tf32,
        threads=threads if isinstance(threads, int) else ALL_CORES,
        mode=config.mode,
        cache=measure.cache,
        sync="each" if waits else measure.sync or usual_sync,
        seed=config.seed,
        env={name: value for name, value in config.env.items() if value is not None},
        options=_as_json({key: each for key, each in field_values(workload).items() if key not in declared.omitted}),
        compile=framework.compile if config.mode == "compiled" else {},
        python=_interpreter(framework.python),
        passes=config.passes,
        together=config.device.together and not declared.processes,
    )
    return Job(
        task,
        workload_class=target,
        backend_class=locate(framework._target_, "framework", tuple(folders)) if framework._target_ else "",
        declared=declared,
        files=(*filter(None, [file_of(target)]), *workload.files()),
        measure=from_fields(Measure, {**field_values(measure), "duration": None if declared.processes else duration}),
        expect=_marks(config),
        timeout=config.timeout,
        roofline=config.roofline,
        profile=config.profile,
        node=_hosts(config.hosts),
        accept=config.accept,
        size_name=choose(str(config.size), config.workload.get("sizes") or ()),
        skip=skip,
        label=_text(tree.get("label")),
        tags=_tags(tree.get("tags")),
        parts=[config.llm["part"]] if config.llm else [],
    )


def _validated(name: str, given: BaseWorkload, config: PointConfig) -> list[list[tuple[BaseWorkload, int, str | None]]]:
    """For each size that it may have: each of its tasks in its one spelling, its size, and why it skips that."""

    def one(workload: BaseWorkload, size: int) -> tuple[BaseWorkload, int, str | None]:
        try:
            workload.validate(size)
            workload.check_definition(size)
            return workload.resolved(size), size, None
        except Skip as why:
            return workload, size, str(why) or "its workload raised Skip"

    try:
        named = config.workload.get("sizes") or {}
        sizes = parse_sizes(config.size, given.size_unit, DTYPES[config.dtype].item_bytes, named)
        return [[one(*each) for each in given.expanded_points(asked)] for asked in sizes]
    except (UsageError, ValueError) as error:
        raise UsageError(f"workload={name}{':' if str(error).startswith('size=') else ''} {error}") from None


def _check_ranges(config: PointConfig) -> None:
    measure = config.measure
    whole_numbers = {
        "measure.rounds": (measure.rounds, 1, math.inf),
        "measure.iters": (measure.iters, 1, math.inf),
        "measure.warmup": (measure.warmup, 0, math.inf),
        "seed": (config.seed, 0, 2**32 - 1),
        "threads": (config.threads, 1, MAX_THREADS),
        "device.index": (config.device.index, 0, math.inf),
    }
    for key, (value, least, most) in whole_numbers.items():
        if isinstance(value, int) and not least <= value <= most:
            bound = f"at least {least}" if value < least else f"at most {most}"
            raise UsageError(f"{key} must be {bound}, got {key}={value}.")
    positive = {f"measure.{name}": getattr(measure, name) for name in ("time", "precision", "max_time")}
    for key, amount in {**positive, "timeout": config.timeout}.items():
        if amount <= 0:
            raise UsageError(f"{key} must be above 0, got {key}={amount:g}.")
    for name, text in config.env.items():
        if not name or "=" in name or "\0" in name + (text or ""):
            raise UsageError(f"env.{name} cannot be an environment variable. Remove any `=` or NUL from it.")


def _marks(config: PointConfig) -> dict[str, dict[str, float]]:
    for metric, marks in config.expect.items():
        if metric not in METRICS:
            raise UsageError(f"expect.{metric} names no metric. {suggest(metric, METRICS)}")
        if marks.min is not None and marks.max is not None and marks.min > marks.max:
            raise UsageError(
                f"expect.{metric}.min={marks.min:g} is above expect.{metric}.max={marks.max:g}, so nothing can pass."
            )
    found = {
        metric: {end: mark for end, mark in field_values(marks).items() if mark is not None}
        for metric, marks in config.expect.items()
    }
    return {metric: marks for metric, marks in found.items() if marks}


def _text(value: Any) -> str | None:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else coerce(value, str | None, "") or None


def _hosts(given: Any) -> str | None:
    names = given if isinstance(given, list) else [given]
    return None if given is None else ",".join(str(name).replace(" ", "") for name in names) or ","


def _tags(given: Any) -> dict[str, str]:
    """A list's items are tags whose value is true."""
    if not isinstance(given, dict):
        given = dict.fromkeys(filter(None, map(_text, given if isinstance(given, list) else [given])), True)
    return {name: text for name, value in flatten(given).items() if (text := _text(value))}


def _as_json(options: dict[str, Any]) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(options, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"a workload's options must be finite numbers, text, lists or mappings: {error}.") from None


def _interpreter(given: str | None) -> str | None:
    if given is None:
        return None
    path = os.path.expanduser(given)
    path = os.path.join(path, "bin", "python") if os.path.isdir(path) else path
    if shutil.which(path) is None:
        raise UsageError(f"framework.python={given} is not an interpreter that can be run. Give a `python`'s path.")
    if os.sep not in path:  # found on PATH
        return path
    # Relative where it can be, so that the id does not depend on the folder. Links are not followed: a virtual
    # environment's python is a link out of it.
    whole = Path(os.path.abspath(path))
    return os.path.join(os.curdir, whole.relative_to(Path.cwd())) if whole.is_relative_to(Path.cwd()) else str(whole)
