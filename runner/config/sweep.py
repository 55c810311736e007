"""Expands overrides and suites into jobs, and finds every mistake before anything runs.

Hydra composes once for each choice of groups. The other values are applied to that as plain data, which is far
quicker than composing each point.
"""

from __future__ import annotations

import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from runner.config import hydra_settings, points
from runner.config.axes import REMOVED, Axis, parse_override
from runner.config.coercion import build, field_types
from runner.config.composer import Composer, Sources, Tree
from runner.config.keys import all_keys, check_key
from runner.config.schema import GROUPS, SWEEP_KEYS, PointConfig, SweepConfig, is_under
from runner.config.spellings import Typed, choose
from runner.config.suites import Block, read_suite
from runner.core.errors import UsageError, suggest
from runner.core.task import Job


class Sweep:
    def __init__(self, sources: Sources, overrides: Sequence[str], commands: Sequence[str] = ()) -> None:
        hydras = [text for text in overrides if re.match(r"[+~]*hydra[./]", text)]
        self.composer = Composer(sources, hydras)
        given = _last_wins([parse_override(text, commands) for text in overrides if text not in hydras])
        # A group of the user's own may set anything, hydra.* included, so it has a say in the first composition.
        early = [axis for axis in given if axis.key not in (*GROUPS, "suite") and self.composer.is_group(axis.key)]
        self._early = self._choices([(axis, self._options_of(axis).values()[0]) for axis in early])
        self.first = self.composer.begin(self._early)
        hydra_settings.check(self.first, hydras)
        self._axes = _last_wins([*hydra_settings.axes(self.first), *given])
        self._base = self.composer.compose(self._early)
        self._whole = [axis for axis in self._axes if is_under(axis.key, SWEEP_KEYS)]
        for axis in self._whole:
            check_key(axis)
            if axis.count != 1:
                raise axis.mistake(f"{axis.key} holds for the whole sweep, so it takes one value.")

    @cached_property
    def settings(self) -> SweepConfig:
        def pick(tree: Tree) -> Tree:
            return {key: value for key, value in tree.items() if key in SWEEP_KEYS}

        given = pick(self._with_settings(self._base))
        if "${" in json.dumps(given, default=str):
            given = pick(points.interpolated(self.first_point()))
        return build(SweepConfig, given)

    def first_point(self) -> Tree:
        block, workloads = self._blocks[0]
        axes = [axis for axis in block if _applies(axis, workloads)]
        firsts = [(axis, axis.values()[0] if axis.count < 10**6 else "…") for axis in axes]
        return self._with_settings(self._tree(firsts, workloads))

    def first_overrides(self) -> list[str]:
        """The groups of the first point, as Hydra takes them."""
        groups = [(axis, axis.values()[0]) for axis in self._blocks[0][0] if self.composer.is_group(axis.key)]
        return self.composer.overrides(self._choices(groups))

    def jobs(self) -> list[Job]:
        """In Hydra's order, the first axis outermost. A point that is given twice is here twice."""
        self.refuse_above_limit(sum(self._count(block, workloads) for block, workloads in self._blocks))
        jobs, has_compile_arguments = [], False
        for block, workloads in self._blocks:
            for point in self._points(block, workloads):
                tree = self._with_settings(self._tree(point, workloads))
                has_compile_arguments |= bool(tree["framework"].get("compile"))
                jobs.append(self._resolve(tree, point))
        if has_compile_arguments and not any(job.task.mode == "compiled" for job in jobs):
            raise UsageError("framework.compile.* is for the compiler, and no task uses one. Add mode=compiled.")
        return jobs

    def idle_options(self, jobs: list[Job]) -> list[str]:
        """Options on the command line that every task has left empty, such as `peer` with no route that has one."""
        idle = []
        for axis in self._axes:
            if axis.key.startswith("workload.") and axis.values()[0] not in (None, REMOVED, "null"):
                name = axis.key.split(".")[1]
                if (values := [job.task.options[name] for job in jobs if name in job.task.options]) and all(
                    each is None for each in values
                ):
                    idle.append(axis.key)
        return idle

    def refuse_above_limit(self, count: int) -> None:
        if count > (limit := self.settings.max_tasks):
            raise UsageError(
                f"the sweep has {count:,} tasks, more than max_tasks={limit}. Narrow it, or raise max_tasks."
            )

    def _with_settings(self, tree: Tree) -> Tree:
        for axis in self._whole:
            tree = points.assign(tree, axis.key, axis.values()[0])
        return tree

    @cached_property
    def _blocks(self) -> list[tuple[Block, dict[str, set[str]]]]:
        """Each block with the command line applied to it, and the options of each of its workloads."""
        given = [self._checked(axis) for axis in self._axes if axis not in self._whole and axis.key != "suite"]
        picks = next((axis for axis in given if axis.key == "workload"), None)
        found, matched = [], set()
        for block in self._suite_blocks():
            block = [self._checked(axis) for axis in block]
            own = next((axis for axis in block if axis.key == "workload"), None)
            names = list((own or picks or Axis.of("workload", [self._base["workload"]["name"]])).values())
            chosen = [name for name in names if not picks or name in picks.values()]
            matched |= set(chosen)
            if chosen:
                options = {name: self._workload_options(name) for name in names}
                _refuse_unused(block, options)
                merged = _last_wins([*block, *(axis for axis in given if not (own and axis is picks))])
                merged = [Axis.of("workload", chosen, own.origin) if axis is own else axis for axis in merged]
                found.append((merged, {name: options[name] for name in chosen}))
        if picks and (missing := [name for name in picks.values() if name not in matched]):
            raise UsageError(
                f"workload={missing[0]} matches nothing: the suite has no block for it. Drop one of the two."
            )
        _refuse_unused(given, {name: each for _, options in found for name, each in options.items()})
        return found

    def _suite_blocks(self) -> list[Block]:
        axis = next((axis for axis in self._axes if axis.key == "suite"), Axis.of("suite", [self._base["suite"]]))
        if axis.glob is None and all(
            each is REMOVED or str(each).lower() in ("none", "null", "") for each in axis.values()
        ):
            return [[]]
        files = [self.composer.file("suite", name) for name in self._options_of(axis).values()]
        return [block for file in files if file for block in read_suite(file)]

    def _checked(self, axis: Axis) -> Axis:
        if self.composer.is_group(axis.key):
            return self._options_of(axis)
        if axis.glob:
            raise axis.mistake(f"glob() is for groups, such as workload and framework, and {axis.key} is none.")
        if not axis.count:
            raise axis.mistake(f"the sweep over {axis.key} matches nothing: it has no values.")
        if not axis.added and axis.key.partition(".")[0] not in self._own_keys(self._base):
            check_key(axis)
        return axis

    def _options_of(self, axis: Axis) -> Axis:
        """A group's axis with its values spelt as their files are."""
        options = self.composer.options(axis.key)
        if axis.glob:
            if not (
                found := [
                    each for each in axis.glob.filter(options) if axis.key != "workload" or self._is_complete(each)
                ]
            ):
                raise axis.mistake(
                    f"{axis.key}=glob({','.join(axis.glob.include)}) matches nothing. {suggest('', options)}"
                )
            return Axis.of(axis.key, found, axis.origin, axis.added)
        names: list[Any] = []
        for value in axis.values() if 0 < axis.count < 10**4 else ["range(…)"]:
            given, colon, index = str(value).partition(":") if axis.key == "device" else (str(value), "", "")
            if value is REMOVED and axis.key in GROUPS:
                raise axis.mistake(f"~{axis.key} leaves no {axis.key}, and every task needs one.")
            name = value if value is REMOVED else choose(re.sub(r"\.ya?ml$", "", given), options)
            if name is None and self.composer.file(axis.key, given) is None:
                own = f" Your own is DIR/{axis.key}/NAME.yaml, chosen by --config-dir DIR {axis.key}=NAME."
                hint = own if axis.key in ("suite", "workload") else ""
                raise axis.mistake(f"there is no {axis.key}={value}. {suggest(given, options)}{hint}")
            names.append(name if name is REMOVED else f"{name or given}{colon}{index}")
        return Axis.of(axis.key, names, axis.origin, axis.added)

    def _is_complete(self, name: str) -> bool:
        tree = self.composer.compose({**self._early, "workload": name})
        return all(map(tree["workload"].get, points.workload_class(tree, self.composer.folders)[1].required_options))

    def _workload_options(self, name: str) -> set[str]:
        tree = self.composer.compose({**self._early, "workload": name})
        return {*field_types(points.workload_class(tree, self.composer.folders)[1]), "sizes"}

    def _count(self, block: Block, workloads: dict[str, set[str]]) -> int:
        axes = [axis for axis in block if axis.key != "workload"]
        return sum(
            math.prod(axis.count for axis in axes if _applies(axis, {name: each})) for name, each in workloads.items()
        )

    def _points(self, block: Block, workloads: dict[str, set[str]]) -> Iterator[list[tuple[Axis, Any]]]:
        """Each workload's own product, so that an option which it lacks does not multiply it, merged in order."""
        block = [axis for axis in block if _applies(axis, workloads)]
        values = [axis.values() for axis in block]
        places: list[tuple[int, ...]] = []
        for name, options in workloads.items():
            ranges: list[Sequence[int]] = []
            for axis, each in zip(block, values, strict=True):
                if axis.key == "workload":
                    ranges.append([each.index(name)])
                else:
                    ranges.append(range(len(each) if _key_for(axis, options) else 1))
            places += itertools.product(*ranges)
        for place in sorted(places):
            yield [(axis, each[index]) for axis, each, index in zip(block, values, place, strict=True)]

    def _tree(self, point: list[tuple[Axis, Any]], workloads: dict[str, set[str]]) -> Tree:
        groups = [(axis, value) for axis, value in point if self.composer.is_group(axis.key)]
        tree = self.composer.compose(self._choices(groups))
        name = tree["workload"]["name"]
        options = workloads.get(name) or self._workload_options(name)
        for axis, value in point:
            if axis.key == "device" and ":" in value:
                tree = points.assign(tree, "device.index", Typed(value.partition(":")[2]))
            elif not self.composer.is_group(axis.key) and (key := _key_for(axis, options)):
                tree = points.assign(tree, key, value)
        return tree

    @staticmethod
    def _choices(groups: list[tuple[Axis, Any]]) -> dict[str, str]:
        choices = {}
        for axis, value in groups:
            if value is REMOVED:
                choices[f"~{axis.key}"] = ""
            else:
                choices[f"+{axis.key}" if axis.added and axis.key not in GROUPS else axis.key] = value.partition(":")[0]
        return choices

    @staticmethod
    def _own_keys(tree: Tree) -> set[str]:
        return set(tree) - {*field_types(PointConfig), *SWEEP_KEYS, "suite"}

    def _resolve(self, tree: Tree, point: list[tuple[Axis, Any]]) -> Job:
        try:
            for key in (own := self._own_keys(tree)):
                if not re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", json.dumps(tree, default=str)):
                    raise UsageError(
                        f"unknown key {key}: nothing refers to it as ${{{key}}}. {suggest(key, all_keys())}"
                    )
            return points.resolve(tree, self.composer.folders, own)
        except UsageError as error:
            # The line to point at is that of a key which the message names.
            named = [axis for axis, _ in point if re.search(rf"(?<![\w.]){re.escape(axis.key)}\b(?!\.\w)", str(error))]
            culprit = next((axis for axis in named if axis.key != "workload"), named[0] if named else None)
            raise culprit.mistake(error) if culprit else error from None


def _last_wins(axes: list[Axis]) -> list[Axis]:
    last = {axis.key: axis for axis in axes}
    return [axis for axis in axes if last[axis.key] is axis]


def _key_for(axis: Axis, options: set[str]) -> str | None:
    """The key that the axis sets for a workload with these options; None if it is an option which that lacks."""
    if not axis.key.startswith("workload."):
        return axis.key
    _, given, *rest = axis.key.split(".")
    option = choose(given, options)
    return option and ".".join(["workload", option, *rest])


def _applies(axis: Axis, workloads: dict[str, set[str]]) -> bool:
    return any(_key_for(axis, options) for options in workloads.values())


def _refuse_unused(axes: list[Axis], workloads: dict[str, set[str]]) -> None:
    for axis in axes:
        if not _applies(axis, workloads):
            known = {f"workload.{option}" for options in workloads.values() for option in options - {"sizes"}}
            raise axis.mistake(f"{axis.key} is no option of workload={','.join(workloads)}. {suggest(axis.key, known)}")
