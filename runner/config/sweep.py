"""Turns a command line into jobs, and finds every mistake in it before anything runs."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hydra.types import RunMode

from runner.config import llm, points
from runner.config.composition import hydra_job, hydra_settings
from runner.config.composition.composer import Composer, Sources
from runner.config.composition.trees import Tree, at, resolved
from runner.config.expansion import Expansion, Point, config_key, group_axis, group_choices, last_wins, refuse_unused
from runner.config.model_parts import Occurrence
from runner.config.values.axes import parse_override
from runner.config.values.coercion import build
from runner.config.values.keys import all_keys
from runner.config.values.overrides import escape_interpolations, interpolating_override
from runner.config.values.schema import GROUPS, SWEEP_KEYS, SweepConfig, is_under
from runner.config.values.spellings import REMOVED
from runner.core.errors import UsageError, suggest
from runner.core.redaction import redact
from runner.core.task import Job
from runner.storage.naming import free_name

_OFF = ("null", "false")


class _ResolvedPoint(NamedTuple):
    point: Point  # without the options that its workload lacks
    tree: Tree
    user_keys: set[str]


class Sweep:
    """The config of one command: the settings that hold for all of it, and its jobs.

    `commands` are the subcommands to suggest for a word that is no override. `multirun` is Hydra's `-m`.
    """

    def __init__(
        self, sources: Sources, overrides: Sequence[str], commands: Sequence[str] = (), multirun: bool = False
    ) -> None:
        hydra_overrides = [text for text in overrides if re.match(r"[+~]*hydra[./]", text)]
        self.overrides = [text for text in overrides if text not in hydra_overrides]
        self.composer, self._multirun = Composer(sources, hydra_overrides), multirun
        self._axes = last_wins([parse_override(text, commands) for text in self.overrides])
        self.told_folder: Path | None = None  # the sweep's folder, once an interpolation has been given its path
        self._points: list[_ResolvedPoint] = []  # indexed by Job.number
        while True:  # the first composition may set hydra.searchpath, which may add groups
            self._user_groups = self._user_group_options()
            first_choice = [options[0] for options in self._user_groups]
            self.first = self.composer.compose_first(group_choices(self.composer, first_choice))
            if len(self._user_groups) == len(self._user_group_options()):
                break
        self._head = Expansion(self.composer, self._axes, first_choice)
        hydra_settings.check(self._head.base, self._head.base, self._head.base)

    @cached_property
    def settings(self) -> SweepConfig:
        """The keys that hold for the whole sweep, as its first point has them."""
        tree = self.first_point()
        keys = [key for key in SWEEP_KEYS if key in tree]
        if self._hydra_folder:
            tree = hydra_job.with_folders(tree, self._hydra_folder, None)
        elif hydra_job.refers_to_folder({key: tree[key] for key in keys}):
            subject = "name, output_dir and tracking.*"
            raise UsageError(f"{subject} can refer to Hydra's folder only if hydra.run.dir is set.")
        return build(SweepConfig, {key: resolved(tree, key) for key in keys})

    @cached_property
    def is_multirun(self) -> bool:
        return self._multirun or self.first.hydra.mode == RunMode.MULTIRUN or self._count > 1

    @property
    def wants_single_run(self) -> bool:
        return self.first.hydra.mode == RunMode.RUN

    @cached_property
    def output_dir(self) -> Path:
        return Path(os.path.expanduser(self.settings.output_dir)).absolute()

    @property
    def placed(self) -> Path | None:
        """The folder that Hydra's settings choose for the sweep, if any. `hydra.run.dir=.` asks Hydra for none."""
        return None if self._hydra_folder in (Path.cwd(), self.output_dir.resolve()) else self._hydra_folder

    def fix_folder(self) -> Path:
        """Returns where the sweep will be stored. After this call, that cannot change."""
        if self.told_folder is None:
            self.told_folder = self.placed or self.output_dir / (self.settings.name or free_name(self.output_dir))
        return self.told_folder

    def first_point(self) -> Tree:
        """Returns the config of the first point, with its interpolations unresolved."""
        return _job_tree(self._head, self._head.first_point(), 0)

    def first_overrides(self) -> list[str]:
        """Returns the overrides with which Hydra composes the groups of the first point."""
        return self.composer.overrides(group_choices(self.composer, self._head.first_point()))

    def tree_of(self, job: Job, folder: Path) -> Tree:
        """Returns the config of the job's point, for a sweep that is stored in the folder."""
        return hydra_job.with_folders(self._points[job.number].tree, folder, job.directory)

    def overrides_of(self, job: Job) -> list[str]:
        """Returns an override for each axis of the job's point. Given together, they resolve to the job's task.

        Each keeps its `+` or `~`, and an interpolation stays unresolved.
        """
        return _as_overrides(self._points[job.number].point)

    def values_of(self, job: Job) -> dict[str, Any]:
        """Returns the key and the JSON value of each axis of the job's point, in the order of `overrides_of`.

        A value has the type that the task got, and its interpolations are resolved. That of `~key` is None.
        """
        point, tree, user_keys = self._points[job.number]
        config = points.typed_config(tree, self.composer.folders, user_keys)
        values = {}
        for axis, value in point:
            # The config holds what a group's option or a model expands to, so these keep the name that was given.
            is_name = self.composer.is_group(axis.key) or axis.key in ("llm", "label")
            key = config_key(axis, set(config["workload"]))
            values[axis.key] = None if value is REMOVED else value if is_name else at(config, str(key))
        return json.loads(json.dumps(values))

    def jobs(self) -> list[Job]:
        """Returns the jobs in Hydra's order, the first axis outermost. A point that is given twice appears twice."""
        self.refuse_above_limit(self._count)
        # Expansions with the same axes are interleaved in that order. The others come one after another.
        shapes, entries = [], []
        for expansion in self._expansions:
            base = expansion.base
            shapes.append(shape := (at(base, "hydra.sweeper.params"), [*at(base, "hydra.job.env_set")], base["suite"]))
            for position, point, occurrence in expansion.points():
                entries.append(((shapes.index(shape), *position), expansion, point, occurrence))
        entries.sort(key=lambda entry: entry[0])
        self._points = []
        jobs = [job for _, expansion, point, occurrence in entries for job in self._jobs(expansion, point, occurrence)]
        if not jobs:
            raise UsageError(f"{llm.OPERATOR} matches none of the model's operators. See conf/suite/llm.yaml.")
        has_compile_arguments = any(point.tree["framework"].get("compile") for point in self._points)
        if has_compile_arguments and not any(job.task.mode == "compiled" for job in jobs):
            raise UsageError("framework.compile.* is for the compiler, and no task uses one. Add mode=compiled.")
        return jobs

    def doubts(self, jobs: list[Job]) -> list[str]:
        """Returns a warning for each setting that was given and has no effect, a model's quantisation included."""
        warnings = llm.doubts(jobs)
        for axis in self._head.axes:
            if axis.key.startswith("workload.") and axis.values()[0] not in (None, REMOVED, "null"):
                name = axis.key.split(".")[1]  # a workload sets an option that it does not use to None
                if {job.task.options[name] is None for job in jobs if name in job.task.options} == {True}:
                    remedy = "Check the other options, such as workload.route."
                    warnings.append(f"{axis.key} has no effect on any task. {remedy}")
            is_on = axis.key in ("measure.duration", "profile") and str(axis.values()[0]).lower() not in _OFF
            if is_on and all(job.declared.processes for job in jobs):
                warnings.append(f"{axis.key} has no effect on a task of several processes.")
        is_sized = any(job.declared.has_size for job in jobs) or any("${size}" in str(p.tree) for p in self._points)
        if not is_sized and any(axis.key == "size" for axis in self._head.axes):
            warnings.append("size has no effect on any task. An operator's shapes are in workload.call.")
        for name in ("iters", "rounds"):  # both are null unless the command line, a suite or a config sets them
            if any(job.measure.duration and getattr(job.measure, name) for job in jobs):
                reason = "which runs one unbroken round of that length. Drop one of them."
                warnings.append(f"measure.{name} has no effect on a task with measure.duration, {reason}")
        for key in SWEEP_KEYS:
            if any(point.tree.get(key) != self._points[0].tree.get(key) for point in self._points):
                warnings.append(f"{key} holds for the whole sweep, but its points disagree. The first value is used.")
        return warnings

    def refuse_points(self) -> None:
        """Refuses the keys that describe a task, in a sweep that only stores results measured elsewhere."""
        for axis in self._axes:
            if not is_under(axis.key, allowed := (*SWEEP_KEYS, "tags")):
                raise UsageError(f"{axis.key} does not apply to storing results. {suggest(axis.key, allowed)}")

    def refuse_above_limit(self, count: int) -> None:
        """Refuses more tasks than `max_tasks`. It reads only that key, since `settings` may need the count."""
        value = resolved(self.first_point(), "max_tasks")
        if count > (limit := build(SweepConfig, {} if value is None else {"max_tasks": value}).max_tasks):
            remedy = "Narrow it, or raise max_tasks."
            raise UsageError(f"the sweep has {count:,} tasks, more than max_tasks={limit}. {remedy}")

    def _user_group_options(self) -> list[Point]:
        """Returns, for each of the user's own groups on the command line, its axis paired with each option named."""
        axes = [axis for axis in self._axes if axis.key not in (*GROUPS, "suite") and self.composer.is_group(axis.key)]
        axes = [group_axis(self.composer, axis) for axis in axes]
        return [[(axis, name) for name in dict.fromkeys(axis.values())] for axis in axes]

    @cached_property
    def _expansions(self) -> list[Expansion]:
        self.refuse_above_limit(math.prod(map(len, self._user_groups)))
        later_choices = itertools.islice(itertools.product(*self._user_groups), 1, None)
        expansions = [self._head, *(Expansion(self.composer, self._axes, list(choice)) for choice in later_choices)]
        blocks = [block for expansion in expansions for block in expansion.blocks]
        workloads = {name: options for _, in_block in blocks for name, options in in_block.items()}
        refuse_unused([axis for expansion in expansions for axis in expansion.axes], workloads)
        return expansions

    @cached_property
    def _count(self) -> int:
        return sum(expansion.count for expansion in self._expansions)

    @cached_property
    def _hydra_folder(self) -> Path | None:
        return hydra_job.sweep_folder(self.first_point(), self.is_multirun)

    def _jobs(self, expansion: Expansion, point: Point, occurrence: Occurrence | None) -> list[Job]:
        tree = _job_tree(expansion, point, len(self._points))
        try:
            hydra_settings.check(tree, self._head.base, expansion.base)
            user_keys = _user_keys(tree, expansion, point, occurrence.model.texts if occurrence else [])
            if (directory := hydra_job.job_directory(tree, self.is_multirun)) and hydra_job.refers_to_folder(tree):
                tree = hydra_job.with_folders(tree, self.fix_folder(), directory)
            options = expansion.workload_options(tree["workload"]["name"])
            applied = [(axis, value) for axis, value in point if config_key(axis, options)]
            self._points.append(_ResolvedPoint(applied, tree, user_keys))
            jobs = points.resolve(tree, self.composer.folders, user_keys)
            if occurrence:
                jobs = [replace(job, parts=[*job.parts, occurrence.part(job, applied, tree)]) for job in jobs]
            return [hydra_job.with_hydra_settings(job, tree, directory) for job in jobs]
        except UsageError as error:
            # Point at the line of a key that the message names. Many messages also name the workload, so try that last.
            named = [axis for axis, _ in point if re.search(rf"(?<![\w.]){re.escape(axis.key)}\b(?!\.\w)", str(error))]
            named.sort(key=lambda axis: axis.key == "workload")
            raise named[0].error(error) if named else error from None


def _user_keys(tree: Tree, expansion: Expansion, point: Point, other_texts: list[str]) -> set[str]:
    """Returns the top-level keys that are there only for interpolations, and refuses one that nothing refers to.

    A key that the user defined and refers to stays theirs, even if it is one of `LATER_KEYS`. `other_texts` are values
    outside the tree that may refer to a key.
    """

    def is_referred_to(key: str) -> bool:
        return bool(re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", json.dumps([tree, other_texts], default=str)))

    keys = points.unknown_keys(tree)
    if "llm" in tree and all(axis.key != llm.OPERATOR for axis, _ in point):
        keys.add("llm")
    if unused := next((key for key in keys if not is_referred_to(key)), None):
        unknown = f"unknown key {unused}: nothing refers to it as ${{{unused}}}. {suggest(unused, all_keys())}"
        raise UsageError("llm is for suite=llm. Add suite=llm, or drop llm." if unused == "llm" else unknown)
    defined = {*expansion.base, *(axis.key.partition(".")[0] for axis, _ in point if axis.added)}
    return keys | {key for key in defined & {"passes", "profile", "hosts", "accept", "check"} if is_referred_to(key)}


def _job_tree(expansion: Expansion, point: Point, number: int) -> Tree:
    """Returns the point's config as one of Hydra's jobs. Its overrides name folders, so credentials are masked."""
    pairs = [(axis, value) for axis, value in [*point, *expansion.sweep_values] if axis.origin != "hydra.job.env_set"]
    overrides = [escape_interpolations(redact(text) if "://" in text else text) for text in _as_overrides(pairs)]
    return hydra_job.with_job_details(expansion.tree(point), number, overrides)


def _as_overrides(point: Point) -> list[str]:
    return [interpolating_override(f"+{axis.key}" if axis.added else axis.key, value) for axis, value in point]
