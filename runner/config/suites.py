"""Reads a suite file into a list of blocks. A block is a list of axes, and sweeps every combination of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from runner.config.model_parts import Model, Occurrence, seconds
from runner.config.values.axes import PATH_KEYS, Axis, parse_values, with_checked_values
from runner.config.values.schema import BLOCK_KEYS, LATER_KEYS, OPEN_KEYS, SWEEP_KEYS, group_or_key, is_under
from runner.config.values.spellings import Typed, canonical_key
from runner.config.values.yaml_file import duplicate_key_error, entries, location, read_nodes
from runner.core.errors import UsageError

_FORMAT = "A suite is `blocks:` and under it a list, each entry like `- workload: mm`. `include:` adds other suites."
_RECORDED_FORMAT = "`recorded:` is a mapping that may have pass_s, operators_s, device and times_of."


class Block(NamedTuple):
    axes: list[Axis]
    occurrence: Occurrence | None = None  # is set if the block has `calls`


class SuiteReader:
    """Reads the suites of one sweep."""

    def __init__(self, find_suite: Callable[[str, str, Path], Path], is_users_key: Callable[[str], bool]) -> None:
        """`find_suite` returns the file of an included suite, given its name, the location of the line that names it,
        and that line's folder. `is_users_key` says whether the user's own config defines a key."""
        self._find_suite, self._is_users_key = find_suite, is_users_key
        self._model_files: dict[str, Path] = {}  # by the name of the model

    def read(self, path: Path, including: tuple[Path, ...] = ()) -> list[Block]:
        """Returns the blocks of the suites that the file includes, and then its own.

        `including` holds the files whose `include:` led to this one.
        """
        root, blocks, included, recorded = read_nodes(path), None, [], {}
        if not isinstance(root, yaml.MappingNode):
            raise UsageError(f"{path} has no blocks. {_FORMAT}")
        including = (*including, path.resolve())
        for key, value in entries(path, root):
            origin = location(path, key)
            if key.value.lower() == "blocks":
                blocks = value
            elif key.value.lower() == "recorded":
                recorded = _read_recorded(path, value)
            elif key.value.lower() == "include" and not isinstance(value, yaml.MappingNode):
                for name in _read_values(Axis("include", origin), value).values():
                    if (file := self._find_suite(str(name), origin, path.parent)).resolve() in including:
                        raise UsageError(f"{origin}: {name} would include itself. Give your file another name.")
                    included += self.read(file, including)
            elif key.value.lower() != "description" and not key.value.startswith(("_", "x-")):  # these hold anchors
                raise UsageError(f"{origin}: unknown key {key.value}. {_FORMAT}")
        if included and not (blocks and blocks.value):
            return included
        if not isinstance(blocks, yaml.SequenceNode) or not blocks.value:
            raise UsageError(f"{location(path, blocks or root)}: there are no blocks. {_FORMAT}")
        return [*included, *self._as_blocks(path, [_read_axes(path, node) for node in blocks.value], recorded)]

    def _as_blocks(self, path: Path, written: list[list[Axis]], recorded: dict[str, Any]) -> Iterator[Block]:
        """Takes `calls` and `recorded_s` out of each block's axes. The blocks that have `calls` make up one model."""
        in_model = {number for number, axes in enumerate(written) if self._has_calls(axes)}
        counts = (next((a.count for a in written[number] if a.key == "workload"), 1) or 1 for number in in_model)
        texts = [str(axis.values()[0]) for axes in written for axis in axes if self._describes_block(axis)]
        model = Model(self._model_name(path) if in_model else "", sum(counts), recorded, texts)
        for number, axes in enumerate(written):
            by_key = {axis.key: axis for axis in axes if axis.key not in BLOCK_KEYS or self._describes_block(axis)}
            occurrence = Occurrence(model, number, by_key) if number in in_model else None
            yield Block([axis for axis in axes if not self._describes_block(axis)], occurrence)

    def _has_calls(self, axes: list[Axis]) -> bool:
        given = {axis.key: axis for axis in axes if self._describes_block(axis)}
        for key, axis in given.items():
            if axis.count != 1:
                raise axis.error(f"{key} takes one number. For another number, start another block.")
            if "calls" not in given:
                raise axis.error(f"{key} needs `calls` in the same block: how often the task occurs in one pass.")
        return bool(given)

    def _describes_block(self, axis: Axis) -> bool:
        return axis.key in BLOCK_KEYS and not axis.added and not self._is_users_key(axis.key)

    def _model_name(self, path: Path) -> str:
        """Names a model after its file, with the folder if another file has that name."""
        return path.stem if self._model_files.setdefault(path.stem, path.resolve()) == path.resolve() else str(path)


def _read_recorded(path: Path, node: yaml.Node) -> dict[str, Any]:
    if not isinstance(node, yaml.MappingNode):
        raise UsageError(f"{location(path, node)}: {_RECORDED_FORMAT}")
    recorded = {}
    for key, value in entries(path, node):
        name, origin = key.value.lower(), location(path, key)
        if name not in ("pass_s", "operators_s", "device", "times_of") or not isinstance(value, yaml.ScalarNode):
            raise UsageError(f"{origin}: cannot read {key.value}. {_RECORDED_FORMAT}")
        if not value.style and value.value.lower() in ("", "~", "null"):
            continue
        try:
            recorded[name] = seconds(name, value.value) if name.endswith("_s") else value.value
        except UsageError as error:
            raise UsageError(f"{origin}: {error}") from None
    return recorded


def _read_axes(path: Path, node: yaml.Node) -> list[Axis]:
    if not isinstance(node, yaml.MappingNode):
        raise UsageError(f"{location(path, node)}: a block is a set of `key: value` lines. {_FORMAT}")
    key_nodes: dict[str, yaml.Node] = {}
    axes = []
    for key, key_node, value in _dotted_entries(path, node, ""):
        if key in key_nodes:
            raise duplicate_key_error(path, key, key_nodes[key], key_node)
        key_nodes[key] = key_node
        axis = Axis(key.lstrip("+"), location(path, key_node), added=key.startswith("+"))
        if is_under(axis.key, (*SWEEP_KEYS, "suite", "hydra")) or axis.key.startswith("hydra/"):
            remedy = "Give it on the command line."
            raise axis.error(f"{axis.key} holds for the whole sweep, so a block cannot set it. {remedy}")
        axes.append(_read_values(axis, value, in_braces=bool(node.flow_style)))
    return axes


def _dotted_entries(path: Path, mapping: yaml.MappingNode, prefix: str) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    """Yields each dotted key, its node and its value's node. `measure: {cache: cold}` gives `measure.cache`."""
    for key, value in entries(path, mapping):
        name = canonical_key(prefix + key.value.strip())
        if isinstance(value, yaml.MappingNode):
            yield from _dotted_entries(path, value, f"{name}.")
        else:
            yield group_or_key(name), key, value


def _read_values(axis: Axis, node: Any, in_braces: bool = False) -> Axis:
    """Returns the axis with the values of a YAML list, or of a scalar, which is read as on the command line."""
    if isinstance(node, yaml.SequenceNode):
        if not node.value:
            raise axis.error(f"{axis.key} is an empty list, so the block matches nothing. Give it a value.")
        return with_checked_values(axis, _node_value(node))
    is_quoted = bool(node.style)
    if node.value == "" and not is_quoted:
        hint = "Inside braces, write a list as [1, 2]." if in_braces else "Give it one, or remove the line."
        raise axis.error(f"{axis.key} has no value. {hint}")
    is_free_text = axis.key in PATH_KEYS or is_under(axis.key, OPEN_KEYS if axis.added else OPEN_KEYS + LATER_KEYS)
    if is_quoted and is_free_text:
        return axis.with_values([node.value])
    return parse_values(axis, "null" if node.value == "~" else node.value.strip())


def _node_value(node: Any) -> Any:
    """Returns the node as nested lists and dicts, with each unquoted scalar as `Typed` text."""
    if isinstance(node, yaml.SequenceNode):
        return [_node_value(item) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): _node_value(item) for key, item in node.value}
    return node.value if node.style else Typed("null" if node.value == "~" else node.value)
