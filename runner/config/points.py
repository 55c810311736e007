"""Turns the config of one point of a sweep into its jobs, and checks every value on the way."""

from __future__ import annotations

import functools
import inspect
import json
import math
import os
import re
import shutil
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from runner.config.composition.trees import Tree, resolved_job_part
from runner.config.values.coercion import build, coerce, field_types
from runner.config.values.marks import pass_marks
from runner.config.values.schema import SWEEP_KEYS, PointConfig
from runner.config.values.sizes import parse_duration, parse_sizes
from runner.config.values.spellings import choose, plain
from runner.core.dtypes import DTYPES
from runner.core.errors import Skip, UsageError, running_users_code
from runner.core.loading import file_of, load
from runner.core.percentiles import PERCENTILES
from runner.core.task import ALL_CORES, Job, Measure, Task, device_name, field_values, flatten, from_fields
from runner.workloads.base import BaseWorkload

WORKLOAD_KEYS = ("_target_", "name", "sizes")  # the keys of a workload's YAML that are not options
MAX_THREADS = 4096


class _Case(NamedTuple):
    """A workload with its options settled, at one size."""

    workload: BaseWorkload
    size: int
    skip: str | None = None  # why the workload declines to run it


def resolve(tree: Tree, folders: list[Path], user_keys: set[str]) -> list[Job]:
    """Returns the point's jobs. `user_keys` are the user's own keys, which are there only for interpolations.

    There are several if the workload stands for several tasks, and none for an operator that the model lacks.
    """
    tree = resolved_job_part(tree)
    config = _point_config(tree, user_keys)
    if config.llm and config.llm["part"] is None:
        return []
    name, (target, cls) = tree["workload"]["name"], workload_class(tree, folders)
    with running_users_code(f"workload={name}"):
        cases_by_size = _cases_by_size(name, _build_workload(cls, tree), config)
        jobs_by_size = [[_job(tree, config, folders, target, case) for case in cases] for cases in cases_by_size]
    # size=peak is a list of sizes. The job gets the first, and carries the others for the device to choose from.
    jobs = []
    for job, *others in zip(*jobs_by_size, strict=True):
        larger = [{"size": other.task.size, "options": other.task.options} for other in others]
        jobs.append(replace(job, larger=larger) if larger else job)
    return jobs


def typed_config(tree: Tree, folders: list[Path], user_keys: set[str]) -> Tree:
    """Returns the point's config with its interpolations resolved, and each value of the type that the task gets."""
    tree = resolved_job_part(tree)
    typed = {key: value for key, value in asdict(_point_config(tree, user_keys)).items() if key not in user_keys}
    typed["workload"] |= field_values(_build_workload(workload_class(tree, folders)[1], tree))
    return plain(tree) | typed


def unknown_keys(tree: Tree) -> set[str]:
    """Returns the top-level keys that the schema lacks, which the user may have defined for interpolations."""
    return set(tree) - {*field_types(PointConfig), *SWEEP_KEYS, "suite", "hydra"}


def workload_class(tree: Tree, folders: list[Path]) -> tuple[str, type[BaseWorkload]]:
    """Returns the target by which a worker loads the point's workload, and the class itself."""
    name, target = tree["workload"]["name"], tree["workload"].get("_target_")
    if not isinstance(target, str):
        raise UsageError(f"workload/{name}.yaml needs `_target_: FILE.py:Class`, naming its Workload.")
    located = locate(target, "workload", tuple(folders))
    return located, _load_workload(located, name)


@functools.cache
def locate(target: str, group: str, folders: tuple[Path, ...]) -> str:
    """Returns a `_target_` in a user's file as `/whole/path.py:Class`, and any other target unchanged.

    The file is looked for in the config folders, and then in the working directory.
    """
    file, name = file_of(target), re.split(r"[:.]", target)[-1]
    if target.startswith("runner.") and not file:
        return target
    relative = Path(os.path.expanduser(file or target.rpartition(".")[0].replace(".", "/") + ".py"))
    for folder in (*(place for root in folders for place in (root / group, root)), Path.cwd()):
        if (folder / relative).is_file():
            return f"{(folder / relative).resolve()}:{name}"
    if file:
        raise UsageError(f"cannot find {file}, the `_target_` of a {group}. Put it beside the YAML file.")
    return target


@functools.cache
def _load_workload(target: str, name: str) -> type[BaseWorkload]:
    try:
        cls = load(target)
        if not (isinstance(cls, type) and issubclass(cls, BaseWorkload) and is_dataclass(cls)):
            raise UsageError(f"{target} is not a subclass of runner.Workload.")
        if inspect.get_annotations(cls) and "__dataclass_fields__" not in vars(cls):
            raise UsageError(f"{target} has options, so it needs `@dataclass(frozen=True)` above it.")
        if missing := sorted(cls.__abstractmethods__):
            raise UsageError(f"{target} lacks the method {missing[0]}.")
        field_types(cls)  # fails here, with the target named, if an annotation cannot be evaluated
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {target} for workload={name}: {type(error).__name__}: {error}") from None
    return cls


def _build_workload(cls: type[BaseWorkload], tree: Tree) -> BaseWorkload:
    return build(cls, {key: value for key, value in tree["workload"].items() if key not in WORKLOAD_KEYS}, "workload.")


def _job(tree: Tree, config: PointConfig, folders: list[Path], target: str, case: _Case) -> Job:
    workload, measure, framework = case.workload, config.measure, config.framework
    declared = workload.declaration()
    if measure.cache == "cold" and measure.sync == "batch":
        raise UsageError("measure.cache=cold evicts before each iteration, so it needs measure.sync=each, not batch.")
    duration = None if measure.duration is None else parse_duration(str(measure.duration))
    must_wait = workload.must_wait_each() or (config.passes == "backward" and workload.renews_forward)
    expect = pass_marks(config.expect)
    percentile = next((name for name in expect if name in PERCENTILES), None)
    if percentile and measure.sync == "batch" and not must_wait:
        raise UsageError(f"expect.{percentile} is about single calls, so it needs measure.sync=each, not batch.")
    waits_by_default = (declared.transfer and not declared.is_collective) or measure.cache == "cold" or percentile
    # A collective's ranks get one thread each, as under torchrun: their thread pools would spin and delay each other.
    threads = 1 if config.threads is None and declared.is_collective else config.threads
    task = Task(
        workload=tree["workload"]["name"],
        framework=framework.name,
        device=device_name(config.device.kind, config.device.index),
        size=case.size,
        dtype=config.dtype,
        tf32=config.tf32,
        threads=threads if isinstance(threads, int) else ALL_CORES,
        mode=config.mode,
        cache=measure.cache,
        sync="each" if must_wait else measure.sync or ("each" if waits_by_default else "batch"),
        seed=config.seed,
        env={name: value for name, value in config.env.items() if value is not None},
        options=_as_json({key: value for key, value in field_values(workload).items() if key not in declared.omitted}),
        compile=framework.compile if config.mode == "compiled" else {},
        python=None if framework.python is None else _interpreter(framework.python),
        passes=config.passes,
        together=config.device.together and not declared.processes,
    )
    return Job(
        task,
        workload_class=target,
        backend_class=locate(framework._target_, "framework", tuple(folders)) if framework._target_ else "",
        declared=declared,
        files=(*filter(None, [file_of(target)]), *workload.files()),
        imports=workload.imports(),
        measure=from_fields(Measure, {**field_values(measure), "duration": None if declared.processes else duration}),
        expect=expect,
        timeout=config.timeout,
        roofline=config.roofline,
        profile=config.profile,
        node=None if config.hosts is None else _host_list(config.hosts),
        accept=config.accept,
        check=config.check,
        size_name=choose(str(config.size), config.workload.get("sizes") or ()),
        skip=case.skip,
        label=_as_text(tree.get("label")) or workload.default_label(),
        tags=_tags(tree.get("tags")),
        parts=[config.llm["part"]] if config.llm else [],
    )


def _cases_by_size(name: str, workload: BaseWorkload, config: PointConfig) -> list[list[_Case]]:
    """Returns, for each size that the point may have, the validated cases that the workload stands for."""
    try:
        named_sizes = config.workload.get("sizes") or {}
        unit, item_bytes = workload.size_unit, DTYPES[config.dtype].item_bytes
        sizes = [1] if unit == "none" else parse_sizes(config.size, unit, item_bytes, named_sizes)
        return [[_validated(*case) for case in workload.expanded_points(size)] for size in sizes]
    except (UsageError, ValueError) as error:  # most of these messages continue a sentence, as in "needs a size of"
        raise UsageError(f"workload={name}{':' if str(error).startswith('size=') else ''} {error}") from None


def _validated(workload: BaseWorkload, size: int) -> _Case:
    try:
        workload.validate(size)
        workload.check_definition(size)
        return _Case(workload.resolved(size), size)
    except Skip as reason:
        return _Case(workload, size, str(reason) or "its workload raised Skip")


def _point_config(tree: Tree, user_keys: set[str]) -> PointConfig:
    """Converts the point's values to the schema's types, and refuses those that are out of range."""
    config = build(PointConfig, {key: tree[key] for key in tree if key not in (*SWEEP_KEYS, "suite", *user_keys)})
    measure = config.measure
    for key, value, least, most in (
        ("measure.rounds", measure.rounds, 1, math.inf),
        ("measure.iters", measure.iters, 1, math.inf),
        ("measure.warmup", measure.warmup, 0, math.inf),
        ("seed", config.seed, 0, 2**32 - 1),
        ("threads", config.threads, 1, MAX_THREADS),
        ("device.index", config.device.index, 0, math.inf),
    ):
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
    return config


def _as_text(value: Any) -> str | None:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else coerce(value, str | None, "") or None


def _host_list(hosts: Any) -> str:
    """Returns the hosts as one Slurm host list. An empty one becomes ",", so that it is refused and not ignored."""
    return ",".join(str(name).replace(" ", "") for name in (hosts if isinstance(hosts, list) else [hosts])) or ","


def _tags(tags: Any) -> dict[str, str]:
    """Returns the tags as text under dotted names. Each item of a list becomes a tag whose value is true."""
    if not isinstance(tags, dict):
        tags = dict.fromkeys(filter(None, map(_as_text, tags if isinstance(tags, list) else [tags])), True)
    return {name: text for name, value in flatten(tags).items() if (text := _as_text(value))}


def _as_json(options: dict[str, Any]) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(options, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"a workload's options must be finite numbers, text, lists or mappings: {error}.") from None


def _interpreter(python: str) -> str:
    """Returns the interpreter that `framework.python` names, which may also be an environment's folder."""
    path = os.path.expanduser(python)
    path = os.path.join(path, "bin", "python") if os.path.isdir(path) else path
    if shutil.which(path) is None:
        raise UsageError(f"framework.python={python} is not an interpreter that can be run. Give a `python`'s path.")
    if os.sep not in path:  # it was found on PATH
        return path
    # The path is made relative where it can be, so that the task's id does not depend on the working directory. Links
    # are not followed, since a virtual environment's python is a link that leads out of it.
    whole = Path(os.path.abspath(path))
    return os.path.join(os.curdir, whole.relative_to(Path.cwd())) if whole.is_relative_to(Path.cwd()) else str(whole)
