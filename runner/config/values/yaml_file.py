"""Reads a user's YAML as nodes, which keep their line numbers and their text exactly as it was written."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

import yaml

from runner.core.errors import UsageError

MAX_BYTES = 2**20
MAX_NODES = 200_000  # with aliases written out
MAX_DEPTH = 16

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def place(path: Path, node: yaml.Node) -> str:
    return f"{path}, line {node.start_mark.line + 1}"


def read_nodes(path: Path) -> yaml.Node | None:
    text = _read_text(path)
    try:
        _refuse_expansion(path, text)
        documents = [node for node in yaml.compose_all(text, _Loader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        raise UsageError(_explain(path, text, error)) from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        raise UsageError(
            f"{place(path, documents[1])}: a second document. Put everything in one, with no `---` between."
        )
    return documents[0] if documents else None


def entries(path: Path, mapping: yaml.MappingNode) -> list[tuple[yaml.Node, yaml.Node]]:
    """The keys and values, with `<<` merged in. A key given twice is refused: YAML would drop the first in silence."""
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{place(path, key)}: a key must be a plain name.")
        if key.value == "<<":
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise UsageError(f"{place(path, key)}: `<<` takes a mapping, as in `<<: *common`.")
                merged = {name.value: (name, each) for name, each in entries(path, source)} | merged
        elif key.value in own:
            raise given_twice(path, key.value, own[key.value][0], key)
        else:
            own[key.value] = (key, value)
    return list((merged | own).values())


def given_twice(path: Path, name: str, first: yaml.Node, second: yaml.Node) -> UsageError:
    return UsageError(
        f"{place(path, second)}: duplicate key {name}, already on line {first.start_mark.line + 1}. "
        "Keep one, list the values as [a, b], or start a new block with `- `."
    )


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is too large: the limit is 1 MiB. Lists of values and range() keep a suite short.")
    try:
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Windows calls ANSI
    return text.replace("\u00a0", " ")  # no-break spaces come with text that was copied from a page


def _refuse_expansion(path: Path, text: str) -> None:
    """Counts what the aliases would grow into without growing them."""
    sizes: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        where = f"{path}, line {event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in open_nodes):
                raise UsageError(f"{where}: *{event.anchor} contains itself, so it expands without end.")
            total += sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor or ""] = total - before + 1
        total += isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if total > MAX_NODES or len(open_nodes) > MAX_DEPTH:
            raise UsageError(
                f"{where}: it expands too far, beyond {MAX_NODES:,} values or {MAX_DEPTH} levels. Use fewer aliases."
            )


def _explain(path: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    lines = text.splitlines()
    number = error.problem_mark.line if error.problem_mark else 0
    if tabbed := [index for index, line in enumerate(lines[: number + 2]) if re.match(r"[ -]*\t+\s*[^#\s]", line)]:
        return f"{path}, line {tabbed[0] + 1}: a tab in the indentation, which YAML forbids. Indent with spaces."
    return (
        f"{path}, line {number + 1}: {error.problem}. Check the indentation, brackets and quotes, and that a space "
        "follows each colon."
    )
