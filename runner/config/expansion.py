"""Expands overrides and suites into points. A point is one value for each axis.

Hydra composes the config once for each choice of groups. The other values are applied to that as plain data, which is
far quicker than composing each point.
"""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.config import llm, points
from runner.config.composition import hydra_settings
from runner.config.composition.composer import Composer
from runner.config.composition.trees import Tree, assign
from runner.config.model_parts import Occurrence
from runner.config.suites import Block, SuiteReader
from runner.config.values.axes import Axis
from runner.config.values.coercion import field_types
from runner.config.values.keys import check_key
from runner.config.values.schema import CALL_KEY, GROUPS, SWEEP_KEYS, is_under
from runner.config.values.spellings import REMOVED, Typed, choose
from runner.core.errors import UsageError, suggest

Point = list[tuple[Axis, Any]]
Workloads = dict[str, set[str]]  # the name of each workload, and the names of its options


class Expansion:
    """The points of a sweep under one choice of the user's own groups, such as `+experiment=a`.

    Such a group may set anything, hydra.sweeper.params included, so each choice is expanded by itself.
    """

    def __init__(self, composer: Composer, command_line: list[Axis], user_groups: Point) -> None:
        self._composer, self._user_groups = composer, {axis.key: value for axis, value in user_groups}
        self._options: Workloads = {}
        self._choices = group_choices(composer, user_groups)
        self.base = composer.compose(self._choices)
        self.axes = last_wins([*hydra_settings.axes(self.base), *command_line])
        sweep_axes = [axis for axis in self.axes if is_under(axis.key, SWEEP_KEYS)]
        for axis in sweep_axes:
            check_key(axis)
            if axis.count != 1:
                raise axis.error(f"{axis.key} holds for the whole sweep, so it takes one value.")
        self.sweep_values: Point = [(axis, axis.values()[0]) for axis in sweep_axes]

    @property
    def count(self) -> int:
        """The number of points, which is worked out without listing them."""
        fixed = ("workload", *self._user_groups)
        return sum(
            math.prod(axis.count for axis in axes if axis.key not in fixed and _varies(axis, axes, options))
            for (axes, _), workloads in self.blocks
            for options in workloads.values()
        )

    def first_point(self) -> Point:
        """Returns the first value of each axis. A range that is too long to list gets a placeholder."""
        (axes, _), workloads = self.blocks[0]
        return [(axis, axis.values()[0] if axis.count < 10**6 else "…") for axis in axes if _applies(axis, workloads)]

    def points(self) -> Iterator[tuple[tuple[int, ...], Point, Occurrence | None]]:
        """Yields each point with a key that sorts it into Hydra's order: its block's number, then its values' indices.

        An option that a workload lacks does not multiply that workload's points.
        """
        for number, (block, workloads) in enumerate(self.blocks):
            axes = [axis for axis in block.axes if _applies(axis, workloads)]
            values = [axis.values() for axis in axes]
            for name, options in workloads.items():
                fixed = {**self._user_groups, "workload": name}
                ranges: Any = [
                    range(len(values[n]) if _varies(axis, axes, options) else 1) for n, axis in enumerate(axes)
                ]
                for position, axis in enumerate(axes):
                    if axis.key in fixed:
                        ranges[position] = [values[position].index(fixed[axis.key])]
                for indices in itertools.product(*ranges):
                    point = [(axis, values[n][indices[n]]) for n, axis in enumerate(axes)]
                    yield (number, *indices), point, block.occurrence

    def tree(self, point: Point) -> Tree:
        """Returns the point's config: the composition of its groups, with its other values set."""
        tree = self._composer.compose(group_choices(self._composer, point))
        options = self.workload_options(tree["workload"]["name"])
        axes = {axis.key: axis for axis, _ in point}
        set_value = llm.assign_model if llm.OPERATOR in axes else assign
        for axis, value in [*point, *self.sweep_values]:
            if axis.key == "device" and ":" in value:
                tree = assign(tree, "device.index", Typed(value.partition(":")[2]))
            elif not self._composer.is_group(axis.key) and (key := config_key(axis, options)):
                tree = set_value(tree, key, value)
        # A value of one option may imply others, as workload.peer=all implies workload.route=p2p. An axis wins.
        for (name, value), implied in points.workload_class(tree, self._composer.folders)[1].implies.items():
            if str(tree["workload"].get(name)).lower() == value:
                unset = [option for option in implied if f"workload.{option}" not in map(str.lower, axes)]
                tree = assign(tree, "workload", {option: implied[option] for option in unset})
        return llm.with_operator(tree, axes) if llm.OPERATOR in axes else tree

    def workload_options(self, name: str) -> set[str]:
        """Returns the names that may follow `workload.` for this workload."""
        if name not in self._options:
            tree = self._composer.compose({**self._choices, "workload": name})
            cls = points.workload_class(tree, self._composer.folders)[1]
            self._options[name] = {*field_types(cls), *([] if cls.size_unit == "none" else ["sizes"])}
        return self._options[name]

    @cached_property
    def blocks(self) -> list[tuple[Block, Workloads]]:
        """Each block with the command line applied to it, and its workloads. With no suite there is one block.

        `workload=` on the command line filters the blocks that name workloads. Any other key replaces a block's value.
        """
        point_axes = [axis for axis in self.axes if axis.key != "suite" and not is_under(axis.key, SWEEP_KEYS)]
        overrides = [self._checked(axis) for axis in point_axes]
        wanted = _workload_names(overrides)
        blocks: list[tuple[Block, Workloads]] = []
        for suite_block in self._suite_blocks():
            block = [self._checked(axis) for axis in suite_block.axes]
            in_block = _workload_names(block)
            names = in_block or wanted or [self.base["workload"]["name"]]
            if chosen := [name for name in names if not wanted or name in wanted]:
                refuse_unused(block, {name: self.workload_options(name) for name in names})
                block = [axis.with_values(chosen) if axis.key == "workload" else axis for axis in block]
                block = last_wins([*block, *(axis for axis in overrides if axis.key != "workload" or not in_block)])
                options = {name: self.workload_options(name) for name in chosen}
                blocks.append((Block(block, suite_block.occurrence), options))
        for name in wanted:
            if not any(name in workloads for _, workloads in blocks):
                raise UsageError(f"workload={name} matches nothing: the suite has no block for it. Drop one of them.")
        return blocks

    def _suite_blocks(self) -> list[Block]:
        default = Axis("suite").with_values([self.base["suite"]])
        axis = next((axis for axis in self.axes if axis.key == "suite"), default)
        names_none = all(name is REMOVED or str(name).lower() in ("none", "null", "") for name in axis.values())
        if names_none and axis.glob is None:
            return [Block([])]
        reader = SuiteReader(self._included_file, lambda key: key in self.base or self._composer.is_group(key))
        return [block for file in self._suite_files(axis) for block in reader.read(file)]

    def _suite_files(self, axis: Axis, folder: Path = Path()) -> list[Path]:
        """A value is a suite's name, or the path of a YAML file, which starts from `folder` if it is relative."""
        if axis.glob or not 0 < axis.count < 10**4:
            return self._named_suites(axis)
        files = []
        for value in axis.values():
            path = folder / os.path.expanduser(text := str(value))
            is_path = os.sep in text or path.suffix.lower() in (".yaml", ".yml")
            if is_path and os.path.isfile(path):
                files.append(path)
                continue
            try:
                files += self._named_suites(axis.with_values([value]))
            except UsageError:
                if not is_path:
                    raise
                hint = suggest(path.stem, self._composer.options("suite"))
                raise axis.error(f"there is no suite={value}: {os.path.abspath(path)} is not a file. {hint}") from None
        return files

    def _named_suites(self, axis: Axis) -> list[Path]:
        names = group_axis(self._composer, axis).values()
        return [file for name in names if (file := self._composer.file("suite", name))]

    def _included_file(self, name: str, origin: str, folder: Path) -> Path:
        return self._suite_files(Axis("suite", origin).with_values([name]), folder)[0]

    def _checked(self, axis: Axis) -> Axis:
        """Returns the axis with a group's options spelt as their files are. Refuses an unknown key or an empty axis."""
        if self._composer.is_group(axis.key):
            return group_axis(self._composer, axis, self._can_run_as_is)
        if axis.glob:
            raise axis.error(f"glob() is for groups, such as workload and framework, and {axis.key} is not a group.")
        if not axis.count:
            raise axis.error(f"the sweep over {axis.key} matches nothing: it has no values.")
        if not axis.added and axis.key.partition(".")[0] not in points.unknown_keys(self.base):
            check_key(axis)
        return axis

    def _can_run_as_is(self, workload: str) -> bool:
        tree = self._composer.compose({**self._choices, "workload": workload})
        return points.workload_class(tree, self._composer.folders)[1].is_complete(tree["workload"])


def group_axis(composer: Composer, axis: Axis, can_run_as_is: Callable[[str], bool] = bool) -> Axis:
    """Returns a group's axis with its values spelt as their files are. A glob skips a workload that needs options."""
    group, options = axis.key, composer.options(axis.key)
    if axis.glob:
        matches = [name for name in axis.glob.filter(options) if group != "workload" or can_run_as_is(name)]
        if not matches:
            raise axis.error(f"{group}=glob({','.join(axis.glob.include)}) matches nothing. {suggest('', options)}")
        return axis.with_values(list(map(Typed, matches)))
    names: list[Any] = []
    for value in axis.values() if 0 < axis.count < 10**4 else ["range(…)"]:  # such a range is refused below, unlisted
        text, colon, index = str(value).partition(":") if group == "device" else (str(value), "", "")
        if value is REMOVED and group in GROUPS:
            raise axis.error(f"~{group} leaves no {group}, and every task needs one.")
        name = value if value is REMOVED else choose(re.sub(r"\.ya?ml$", "", text), options)
        if name is None and composer.file(group, text) is None:
            how_to_add = f" Your own is DIR/{group}/NAME.yaml, chosen by --config-dir DIR {group}=NAME."
            hint = suggest(text, options) + (how_to_add if group in ("suite", "workload") else "")
            raise axis.error(f"there is no {group}={value}. {hint}")
        names.append(name if name is REMOVED else Typed(f"{name or text}{colon}{index}"))
    return axis.with_values(names)


def group_choices(composer: Composer, point: Point) -> dict[str, str]:
    """Returns the option that the point chooses of each group. A key keeps the `+` or `~` that Hydra needs."""
    choices = {}
    for axis, value in point:
        if composer.is_group(axis.key) and value is REMOVED:
            choices[f"~{axis.key}"] = ""
        elif composer.is_group(axis.key):
            choices[f"+{axis.key}" if axis.added and axis.key not in GROUPS else axis.key] = value.partition(":")[0]
    return choices


def last_wins(axes: list[Axis]) -> list[Axis]:
    """Keeps only the last axis of each key, in the position of that last one."""
    last = {axis.key: axis for axis in axes}
    return [axis for axis in axes if last[axis.key] is axis]


def config_key(axis: Axis, options: set[str]) -> str | None:
    """Returns the key that the axis sets for a workload with these options, or None if that lacks the option."""
    if not axis.key.startswith("workload."):
        return axis.key
    _, name, *rest = axis.key.split(".")
    option = choose(name, options)
    return ".".join(["workload", option, *rest]) if option else None


def refuse_unused(axes: list[Axis], workloads: Workloads) -> None:
    """Refuses an axis that sets an option which none of the workloads has."""
    for axis in axes:
        if not _applies(axis, workloads):
            known = {f"workload.{option}" for options in workloads.values() for option in options - {"sizes"}}
            raise axis.error(f"{axis.key} is no option of workload={','.join(workloads)}. {suggest(axis.key, known)}")


def _varies(axis: Axis, block: list[Axis], options: set[str]) -> bool:
    """Says whether the axis multiplies a workload's points. If that has no size, its call may still name `${size}`."""
    if axis.key == "size" and "sizes" not in options:
        return any("${size}" in str(call) for other in block if other.key == CALL_KEY for call in other.values())
    return config_key(axis, options) is not None


def _applies(axis: Axis, workloads: Workloads) -> bool:
    return any(config_key(axis, options) for options in workloads.values())


def _workload_names(axes: list[Axis]) -> list[str]:
    return [name for axis in axes if axis.key == "workload" for name in axis.values()]
