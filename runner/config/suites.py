"""A suite file as a list of blocks, each a list of axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from runner.config.values.axes import PATH_KEYS, Axis, listed, parse_values
from runner.config.values.schema import GROUPS, LATER_KEYS, OPEN_KEYS, SWEEP_KEYS, is_under
from runner.config.values.spellings import Typed, canonical_key
from runner.config.values.yaml_file import entries, given_twice, place, read_nodes
from runner.core.errors import UsageError

Block = list[Axis]

_SHAPE = "A suite is `blocks:` and under it a list, each entry like `- workload: mm`. `include:` adds other suites."


def read_suite(path: Path, find: Callable[[str, str], Path], within: tuple[Path, ...] = ()) -> list[Block]:
    """`find` gives the file of a suite that this one includes, from its name and the line that names it."""
    root, blocks, included = read_nodes(path), None, []
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{path} has no blocks. {_SHAPE}")
    for key, value in entries(path, root):
        if key.value.lower() == "blocks":
            blocks = value
        elif key.value.lower() == "include" and not isinstance(value, yaml.MappingNode):
            for name in _axis("include", value, place(path, key), False, False).values():
                if (other := find(str(name), place(path, key))) in (*within, path):
                    raise UsageError(f"{place(path, key)}: {name} would include itself. Give your file another name.")
                included += read_suite(other, find, (*within, path))
        elif key.value.lower() != "description" and not key.value.startswith(("_", "x-")):  # those hold anchors
            raise UsageError(f"{place(path, key)}: unknown key {key.value}. {_SHAPE}")
    if included and not (blocks and blocks.value):
        return included
    if not isinstance(blocks, yaml.SequenceNode) or not blocks.value:
        raise UsageError(f"{place(path, blocks or root)}: there are no blocks. {_SHAPE}")
    return [*included, *(_block(path, node) for node in blocks.value)]


def _block(path: Path, node: yaml.Node) -> Block:
    if not isinstance(node, yaml.MappingNode):
        raise UsageError(f"{place(path, node)}: a block is a set of `key: value` lines. {_SHAPE}")
    seen: dict[str, yaml.Node] = {}
    axes = []
    for key, key_node, value in _dotted(path, node, ""):
        if key in seen:
            raise given_twice(path, key, seen[key], key_node)
        seen[key] = key_node
        axes.append(
            _axis(key.lstrip("+"), value, place(path, key_node), key.startswith("+"), in_braces=bool(node.flow_style))
        )
    return axes


def _dotted(path: Path, mapping: yaml.MappingNode, prefix: str) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    """`measure: {cache: cold}` is `measure.cache: cold`."""
    for key, value in entries(path, mapping):
        name = canonical_key(prefix + key.value.strip())
        if isinstance(value, yaml.MappingNode):
            yield from _dotted(path, value, f"{name}.")
        else:
            yield name.removesuffix(".name") if name.removesuffix(".name") in GROUPS else name, key, value


def _axis(key: str, node: yaml.Node, origin: str, added: bool, in_braces: bool) -> Axis:
    if is_under(key, (*SWEEP_KEYS, "suite", "hydra")) or key.startswith("hydra/"):
        raise UsageError(
            f"{origin}: {key} holds for the whole sweep, so a block cannot set it. Give it on the command line."
        )
    if isinstance(node, yaml.SequenceNode):
        if not node.value:
            raise UsageError(f"{origin}: {key} is an empty list, so the block matches nothing. Give it a value.")
        return listed(key, [_value(each) for each in node.value], origin, added)
    if node.value == "" and not node.style:  # type: ignore[attr-defined]
        hint = "Inside braces, write a list as [1, 2]." if in_braces else "Give it one, or remove the line."
        raise UsageError(f"{origin}: {key} has no value. {hint}")
    if node.style and (key in PATH_KEYS or is_under(key, OPEN_KEYS if added else OPEN_KEYS + LATER_KEYS)):  # type: ignore[attr-defined]
        return Axis.of(key, [node.value], origin, added)
    return parse_values(key, "null" if node.value == "~" else node.value.strip(), origin, added)


def _value(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_value(each) for each in node.value]
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): _value(each) for key, each in node.value}
    return node.value if node.style else Typed("null" if node.value == "~" else node.value)  # type: ignore[attr-defined]
