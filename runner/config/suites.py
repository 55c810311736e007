"""Reads a suite file into a list of blocks. A block is a list of axes, and sweeps every combination of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from runner.config.values.axes import PATH_KEYS, Axis, parse_values, with_checked_values
from runner.config.values.schema import LATER_KEYS, OPEN_KEYS, SWEEP_KEYS, group_or_key, is_under
from runner.config.values.spellings import Typed, canonical_key
from runner.config.values.yaml_file import duplicate_key_error, entries, location, read_nodes
from runner.core.errors import UsageError

Block = list[Axis]

_FORMAT = "A suite is `blocks:` and under it a list, each entry like `- workload: mm`. `include:` adds other suites."


def read_suite(path: Path, find_suite: Callable[[str, str], Path], including: tuple[Path, ...] = ()) -> list[Block]:
    """Returns the blocks of the suites that the file includes, and then its own.

    `find_suite` takes the name of an included suite and the location of the line that names it, and returns its file.
    `including` holds the files whose `include:` led to this one.
    """
    root, blocks, included = read_nodes(path), None, []
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{path} has no blocks. {_FORMAT}")
    for key, value in entries(path, root):
        origin = location(path, key)
        if key.value.lower() == "blocks":
            blocks = value
        elif key.value.lower() == "include" and not isinstance(value, yaml.MappingNode):
            for name in _read_values(Axis("include", origin), value).values():
                if (file := find_suite(str(name), origin)) in (*including, path):
                    raise UsageError(f"{origin}: {name} would include itself. Give your file another name.")
                included += read_suite(file, find_suite, (*including, path))
        elif key.value.lower() != "description" and not key.value.startswith(("_", "x-")):  # such keys hold anchors
            raise UsageError(f"{origin}: unknown key {key.value}. {_FORMAT}")
    if included and not (blocks and blocks.value):
        return included
    if not isinstance(blocks, yaml.SequenceNode) or not blocks.value:
        raise UsageError(f"{location(path, blocks or root)}: there are no blocks. {_FORMAT}")
    return [*included, *(_read_block(path, node) for node in blocks.value)]


def _read_block(path: Path, node: yaml.Node) -> Block:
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
