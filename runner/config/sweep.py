"""From a command line to its jobs, with every mistake found before anything runs."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from hydra.types import RunMode

from runner.config import llm, points
from runner.config.composition import hydra_job, hydra_settings
from runner.config.composition.composer import Composer, Sources
from runner.config.composition.trees import Tree, at, resolved
from runner.config.expansion import Expansion, Point, group_choices, last_wins, options_of, own_keys, refuse_unused
from runner.config.values.axes import REMOVED, parse_override
from runner.config.values.coercion import build
from runner.config.values.keys import all_keys
from runner.config.values.schema import GROUPS, SWEEP_KEYS, SweepConfig, is_under
from runner.core.errors import UsageError, suggest
from runner.core.redaction import redact
from runner.core.task import Job
from runner.storage.naming import free_name


class Sweep:
    def __init__(
        self, sources: Sources, overrides: Sequence[str], commands: Sequence[str] = (), multirun: bool = False
    ) -> None:
        hydras = [text for text in overrides if re.match(r"[+~]*hydra[./]", text)]
        self.overrides = [text for text in overrides if text not in hydras]
        self.composer, self._multirun = Composer(sources, hydras), multirun
        self._given = last_wins([parse_override(text, commands) for text in self.overrides])
        self.told_folder: Path | None = None  # once a job has been told where the sweep will be
        self._checked: set[tuple[int, int]] = set()
        self._trees: list[Tree] = []  # of each job, by its number
        while True:  # the first composition may bring hydra.searchpath, and with it more groups
            own = self._own_groups()
            self.first = self.composer.begin(group_choices([each[0] for each in own]))
            if len(own) == len(self._own_groups()):
                break
        self._choices, self._head = own, Expansion(self.composer, self._given, [each[0] for each in own])
        hydra_settings.check(self._head.base, self._head.base, self._head.base)

    @cached_property
    def settings(self) -> SweepConfig:
        tree = self.first_point()
        tree = hydra_job.located(tree, self._placed, None) if self._placed else tree
        keys = [key for key in SWEEP_KEYS if key in tree]
        if not self._placed and hydra_job.names_folder({key: tree[key] for key in keys}):
            raise UsageError(
                "name, output_dir and tracking.* can refer to Hydra's folder only if hydra.run.dir is set."
            )
        return build(SweepConfig, {key: resolved(tree, key)[0] for key in keys})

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
        """The folder that Hydra's settings ask for. `hydra.run.dir=.` is how one asks it for none."""
        return None if self._placed in (Path.cwd(), self.output_dir.resolve()) else self._placed

    def tell_folder(self) -> Path:
        """Where the sweep will be. From here on it can be nowhere else."""
        if self.told_folder is None:
            self.told_folder = self.placed or self.output_dir / (self.settings.name or free_name(self.output_dir))
        return self.told_folder

    def first_point(self) -> Tree:
        point = self._head.first_point()
        return hydra_job.numbered(self._head.tree(point), 0, _overrides(self._head, point))

    def first_overrides(self) -> list[str]:
        """The groups of the first point, as Hydra takes them."""
        groups = [each for each in self._head.first_point() if self.composer.is_group(each[0].key)]
        return self.composer.overrides(group_choices(groups))

    def tree_of(self, job: Job, folder: Path) -> Tree:
        return hydra_job.located(self._trees[job.number], folder, job.directory)

    def overrides_of(self, job: Job) -> list[str]:
        return self._trees[job.number]["hydra"]["overrides"]["task"]

    def jobs(self) -> list[Job]:
        """In Hydra's order, the first axis outermost. A point that is given twice is here twice."""
        self.refuse_above_limit(self._count)
        # Choices that expand alike are merged in that order. The others come one after another.
        shapes = [
            (at(each.base, "hydra.sweeper.params"), list(at(each.base, "hydra.job.env_set")), each.base["suite"])
            for each in self._expansions
        ]
        placed = [
            ((shapes.index(shape), *place), expansion, point)
            for shape, expansion in zip(shapes, self._expansions, strict=True)
            for place, point in expansion.points()
        ]
        self._trees = []
        placed.sort(key=lambda each: each[0])
        jobs = [job for _, expansion, point in placed for job in self._jobs(expansion, point)]
        if not jobs:
            raise UsageError(f"{llm.OPERATOR} matches none of the model's operators. See conf/suite/llm.yaml.")
        has_compile_arguments = any(tree["framework"].get("compile") for tree in self._trees)
        if has_compile_arguments and not any(job.task.mode == "compiled" for job in jobs):
            raise UsageError("framework.compile.* is for the compiler, and no task uses one. Add mode=compiled.")
        return jobs

    def doubts(self, jobs: list[Job]) -> list[str]:
        """What was asked for and has no effect, such as `peer` with no route that has one."""
        found = []
        for axis in self._head.axes:
            if axis.key.startswith("workload.") and axis.values()[0] not in (None, REMOVED, "null"):
                name = axis.key.split(".")[1]
                if {str(job.task.options[name]) for job in jobs if name in job.task.options} == {"None"}:
                    found.append(
                        f"{axis.key} has no effect on any task. Check the other options, such as workload.route."
                    )
        for axis in self._head.axes:
            is_set = axis.key in ("measure.duration", "profile") and str(axis.values()[0]).lower() not in (
                "null",
                "false",
            )
            if is_set and all(job.declared.processes for job in jobs):
                found.append(f"{axis.key} has no effect on a task of several processes.")
        for key in SWEEP_KEYS:
            if any(tree.get(key) != self._trees[0].get(key) for tree in self._trees):
                found.append(f"{key} holds for the whole sweep, and its points disagree. The first one's is taken.")
        return found

    def refuse_points(self) -> None:
        """For a sweep that is only asked where to store results that it did not measure."""
        for axis in self._given:
            if not is_under(axis.key, (*SWEEP_KEYS, "tags")):
                raise UsageError(f"{axis.key} has no say here. {suggest(axis.key, (*SWEEP_KEYS, 'tags'))}")

    def refuse_above_limit(self, count: int) -> None:
        (given,) = resolved(self.first_point(), "max_tasks")
        if count > (limit := build(SweepConfig, {} if given is None else {"max_tasks": given}).max_tasks):
            raise UsageError(
                f"the sweep has {count:,} tasks, more than max_tasks={limit}. Narrow it, or raise max_tasks."
            )

    def _own_groups(self) -> list[Point]:
        axes = [axis for axis in self._given if axis.key not in (*GROUPS, "suite") and self.composer.is_group(axis.key)]
        return [[(axis, name) for name in dict.fromkeys(options_of(self.composer, axis).values())] for axis in axes]

    @cached_property
    def _expansions(self) -> list[Expansion]:
        self.refuse_above_limit(math.prod(map(len, self._choices)))
        others = itertools.islice(itertools.product(*self._choices), 1, None)
        found = [self._head, *(Expansion(self.composer, self._given, list(chosen)) for chosen in others)]
        workloads = {name: each for one in found for _, options in one.blocks for name, each in options.items()}
        refuse_unused([axis for one in found for axis in one.axes], workloads)
        return found

    @cached_property
    def _count(self) -> int:
        return sum(each.count for each in self._expansions)

    @cached_property
    def _placed(self) -> Path | None:
        return hydra_job.placed(self.first_point(), self.is_multirun)

    def _jobs(self, expansion: Expansion, point: Point) -> list[Job]:
        tree = hydra_job.numbered(expansion.tree(point), len(self._trees), _overrides(expansion, point))
        self._trees.append(tree)
        try:
            if (pair := (id(tree["hydra"]["sweeper"]), id(expansion))) not in self._checked:  # once a composition
                hydra_settings.check(tree, self._head.base, expansion.base)
                self._checked.add(pair)
            own = _users_keys(tree, expansion, point)
            if (directory := hydra_job.directory(tree, self.is_multirun)) and hydra_job.names_folder(tree):
                tree = hydra_job.located(tree, self.tell_folder(), directory)
            return [
                hydra_job.completed(job, tree, directory) for job in points.resolve(tree, self.composer.folders, own)
            ]
        except UsageError as error:
            # The line to point at is that of a key which the message names.
            named = [axis for axis, _ in point if re.search(rf"(?<![\w.]){re.escape(axis.key)}\b(?!\.\w)", str(error))]
            culprit = next((axis for axis in named if axis.key != "workload"), named[0] if named else None)
            raise culprit.mistake(error) if culprit else error from None


def _users_keys(tree: Tree, expansion: Expansion, point: Point) -> set[str]:
    """Those that are there only for interpolations. One that the user defined keeps that meaning if it is now ours."""

    def is_referred_to(key: str) -> bool:
        return bool(re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", json.dumps(tree, default=str)))

    own = own_keys(tree) | (tree.keys() & {"llm"} if all(axis.key != llm.OPERATOR for axis, _ in point) else set())
    for key in (key for key in own if not is_referred_to(key)):
        if key == "llm":
            raise UsageError("llm is for suite=llm. Add that.")
        raise UsageError(f"unknown key {key}: nothing refers to it as ${{{key}}}. {suggest(key, all_keys())}")
    defined = {*expansion.base, *(axis.key.partition(".")[0] for axis, _ in point if axis.added)}
    return own | {key for key in defined & {"passes", "profile", "hosts", "accept"} if is_referred_to(key)}


def _overrides(expansion: Expansion, point: Point) -> list[str]:
    pairs = [*point, *((axis, axis.values()[0]) for axis in expansion.whole)]
    return [
        f"~{axis.key}" if value is REMOVED else _inert(f"{'+' * axis.added}{axis.key}={value}")
        for axis, value in pairs
        if axis.origin != "hydra.job.env_set"
    ]


def _inert(text: str) -> str:
    return (redact(text) if "://" in text else text).replace("${", "\\${")
