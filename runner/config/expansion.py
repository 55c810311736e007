"""Expands overrides and suites into points, under one choice of the user's own groups.

Hydra composes once for each choice of groups. The other values are applied to that as plain data, which is far
quicker than composing each point.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.config import llm, points
from runner.config.composition import hydra_settings
from runner.config.composition.composer import Composer
from runner.config.composition.trees import Tree, assign
from runner.config.suites import Block, read_suite
from runner.config.values.axes import REMOVED, Axis
from runner.config.values.coercion import field_types
from runner.config.values.keys import check_key
from runner.config.values.schema import GROUPS, SWEEP_KEYS, PointConfig, is_under
from runner.config.values.spellings import Typed, choose
from runner.core.errors import UsageError, suggest

Point = list[tuple[Axis, Any]]
Options = dict[str, set[str]]  # of each workload


class Expansion:
    """A group of the user's own may set anything, hydra.sweeper.params included, so each choice expands by itself."""

    def __init__(self, composer: Composer, given: list[Axis], chosen: Point) -> None:
        self.composer, self._chosen = composer, {axis.key: value for axis, value in chosen}
        self._options: Options = {}
        self.choices = group_choices(chosen)
        self.base = composer.compose(self.choices)
        self.axes = last_wins([*hydra_settings.axes(self.base), *given])
        self.whole = [axis for axis in self.axes if is_under(axis.key, SWEEP_KEYS)]
        for axis in self.whole:
            check_key(axis)
            if axis.count != 1:
                raise axis.mistake(f"{axis.key} holds for the whole sweep, so it takes one value.")

    @property
    def count(self) -> int:
        return sum(
            math.prod(
                axis.count for axis in block if axis.key not in ("workload", *self._chosen) and _key_for(axis, each)
            )
            for block, workloads in self.blocks
            for each in workloads.values()
        )

    def first_point(self) -> Point:
        block, workloads = self.blocks[0]
        return [(each, each.values()[0] if each.count < 10**6 else "…") for each in block if _applies(each, workloads)]

    def points(self) -> Iterator[tuple[tuple[int, ...], Point]]:
        """Each with its place in Hydra's order. An option that a workload lacks does not multiply it."""
        for number, (block, workloads) in enumerate(self.blocks):
            block = [axis for axis in block if _applies(axis, workloads)]
            values = [axis.values() for axis in block]
            for name, options in workloads.items():
                fixed = {**self._chosen, "workload": name}
                ranges = [
                    [each.index(fixed[axis.key])]
                    if axis.key in fixed
                    else range(len(each) if _key_for(axis, options) else 1)
                    for axis, each in zip(block, values, strict=True)
                ]
                for place in itertools.product(*ranges):
                    yield (number, *place), [(a, each[i]) for a, each, i in zip(block, values, place, strict=True)]

    def composition(self, point: Point) -> Tree:
        return self.composer.compose(group_choices([each for each in point if self.composer.is_group(each[0].key)]))

    def tree(self, point: Point) -> Tree:
        tree = self.composition(point)
        options = self._workload_options(tree["workload"]["name"])
        axes = {axis.key: axis for axis, _ in point}
        put = llm.assigned if llm.OPERATOR in axes else assign
        for axis, value in [*point, *((axis, axis.values()[0]) for axis in self.whole)]:
            if axis.key == "device" and ":" in value:
                tree = assign(tree, "device.index", Typed(value.partition(":")[2]))
            elif not self.composer.is_group(axis.key) and (key := _key_for(axis, options)):
                tree = put(tree, key, value)
        for (name, value), others in points.workload_class(tree, self.composer.folders)[1].implies.items():
            if str(tree["workload"].get(name)).lower() == value:
                unset = {k: v for k, v in others.items() if all(key.lower() != f"workload.{k}" for key in axes)}
                tree = assign(tree, "workload", unset)
        return llm.applied(tree, axes) if llm.OPERATOR in axes else tree

    @cached_property
    def blocks(self) -> list[tuple[Block, Options]]:
        """Each block with the command line applied to it, and the options of each of its workloads."""
        given = [self._checked(axis) for axis in self.axes if axis not in self.whole and axis.key != "suite"]
        picks = next((axis for axis in given if axis.key == "workload"), None)
        found, matched = [], set()
        for block in self._suite_blocks():
            block = [self._checked(axis) for axis in block]
            own = next((axis for axis in block if axis.key == "workload"), None)
            names = list((own or picks or Axis.of("workload", [self.base["workload"]["name"]])).values())
            chosen = [name for name in names if not picks or name in picks.values()]
            matched |= set(chosen)
            if chosen:
                options = {name: self._workload_options(name) for name in names}
                refuse_unused(block, options)
                merged = last_wins([*block, *(axis for axis in given if not (own and axis is picks))])
                merged = [Axis.of("workload", chosen, own.origin) if axis is own else axis for axis in merged]
                found.append((merged, {name: options[name] for name in chosen}))
        if picks and (missing := [name for name in picks.values() if name not in matched]):
            raise UsageError(
                f"workload={missing[0]} matches nothing: the suite has no block for it. Drop one of the two."
            )
        return found

    def _suite_blocks(self) -> list[Block]:
        axis = next((axis for axis in self.axes if axis.key == "suite"), Axis.of("suite", [self.base["suite"]]))
        if axis.glob is None and all(
            each is REMOVED or str(each).lower() in ("none", "null", "") for each in axis.values()
        ):
            return [[]]
        return [block for file in self._suite_files(axis) for block in read_suite(file, self._included)]

    def _suite_files(self, axis: Axis) -> list[Path]:
        names = options_of(self.composer, axis, self._is_complete).values()
        return [file for name in names if (file := self.composer.file("suite", name))]

    def _included(self, name: str, origin: str) -> Path:
        return self._suite_files(Axis.of("suite", [name], origin))[0]

    def _checked(self, axis: Axis) -> Axis:
        if self.composer.is_group(axis.key):
            return options_of(self.composer, axis, self._is_complete)
        if axis.glob:
            raise axis.mistake(f"glob() is for groups, such as workload and framework, and {axis.key} is none.")
        if not axis.count:
            raise axis.mistake(f"the sweep over {axis.key} matches nothing: it has no values.")
        if not axis.added and axis.key.partition(".")[0] not in own_keys(self.base):
            check_key(axis)
        return axis

    def _is_complete(self, name: str) -> bool:
        tree = self.composer.compose({**self.choices, "workload": name})
        return points.workload_class(tree, self.composer.folders)[1].is_complete(tree["workload"])

    def _workload_options(self, name: str) -> set[str]:
        if name not in self._options:
            tree = self.composer.compose({**self.choices, "workload": name})
            self._options[name] = {*field_types(points.workload_class(tree, self.composer.folders)[1]), "sizes"}
        return self._options[name]


def options_of(composer: Composer, axis: Axis, is_complete: Callable[[str], bool] = bool) -> Axis:
    """A group's axis with its values spelt as their files are."""
    options = composer.options(axis.key)
    if axis.glob:
        if not (found := [each for each in axis.glob.filter(options) if axis.key != "workload" or is_complete(each)]):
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
        if name is None and composer.file(axis.key, given) is None:
            own = f" Your own is DIR/{axis.key}/NAME.yaml, chosen by --config-dir DIR {axis.key}=NAME."
            hint = own if axis.key in ("suite", "workload") else ""
            raise axis.mistake(f"there is no {axis.key}={value}. {suggest(given, options)}{hint}")
        names.append(name if name is REMOVED else f"{name or given}{colon}{index}")
    return Axis.of(axis.key, names, axis.origin, axis.added)


def group_choices(groups: Point) -> dict[str, str]:
    choices = {}
    for axis, value in groups:
        if value is REMOVED:
            choices[f"~{axis.key}"] = ""
        else:
            choices[f"+{axis.key}" if axis.added and axis.key not in GROUPS else axis.key] = value.partition(":")[0]
    return choices


def own_keys(tree: Tree) -> set[str]:
    return set(tree) - {*field_types(PointConfig), *SWEEP_KEYS, "suite", "hydra"}


def last_wins(axes: list[Axis]) -> list[Axis]:
    last = {axis.key: axis for axis in axes}
    return [axis for axis in axes if last[axis.key] is axis]


def _key_for(axis: Axis, options: set[str]) -> str | None:
    """The key that the axis sets for a workload with these options; None if it is an option which that lacks."""
    if not axis.key.startswith("workload."):
        return axis.key
    _, given, *rest = axis.key.split(".")
    option = choose(given, options)
    return option and ".".join(["workload", option, *rest])


def _applies(axis: Axis, workloads: Options) -> bool:
    return any(_key_for(axis, options) for options in workloads.values())


def refuse_unused(axes: list[Axis], workloads: Options) -> None:
    for axis in axes:
        if not _applies(axis, workloads):
            known = {f"workload.{option}" for options in workloads.values() for option in options - {"sizes"}}
            raise axis.mistake(f"{axis.key} is no option of workload={','.join(workloads)}. {suggest(axis.key, known)}")
