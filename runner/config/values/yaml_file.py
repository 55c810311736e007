"""Reads a user's YAML as nodes, which keep their line numbers and their text exactly as it was written."""

from __future__ import annotations

import codecs
import functools
import re
from pathlib import Path

import yaml

from runner.core.errors import UsageError
from runner.core.messages import warn

MAX_BYTES = 2**20
MAX_NODES = 200_000  # counted as if every alias were written out
MAX_DEPTH = 16

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def location(path: Path, node: yaml.Node) -> str:
    return f"{path}, line {node.start_mark.line + 1}"


def read_nodes(path: Path) -> yaml.Node | None:
    """Returns the root node of the file's one document, or None if the file is empty."""
    text = _read_text(path)
    try:
        _refuse_runaway_aliases(path, text)
        documents = [node for node in yaml.compose_all(text, _Loader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        raise UsageError(_syntax_error_message(path, text, error)) from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        raise UsageError(f"{location(path, documents[1])}: a second document starts here. Remove the `---` before it.")
    return documents[0] if documents else None


def entries(path: Path, mapping: yaml.MappingNode) -> list[tuple[yaml.Node, yaml.Node]]:
    """Returns the keys and values, with `<<` merged in. A duplicate key is refused: YAML would drop the first."""
    written: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{location(path, key)}: a key must be a plain name.")
        if key.value == "<<":
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise UsageError(f"{location(path, key)}: `<<` takes a mapping, as in `<<: *common`.")
                merged = {name.value: (name, node) for name, node in entries(path, source)} | merged
        elif key.value in written:
            raise duplicate_key_error(path, key.value, written[key.value][0], key)
        else:
            written[key.value] = (key, value)
    return list((merged | written).values())


def duplicate_key_error(path: Path, name: str, first: yaml.Node, second: yaml.Node) -> UsageError:
    problem = f"{location(path, second)}: duplicate key {name}, already on line {first.start_mark.line + 1}."
    return UsageError(f"{problem} Keep one, list the values as [a, b], or start a new block with `- `.")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is too large: the limit is 1 MiB. Lists of values and range() keep a suite short.")
    return _decode(path, data)


@functools.cache  # a command may read one file several times, and should warn about it once
def _decode(path: Path, data: bytes) -> str:
    try:
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        warn(f"{path} is not UTF-8, so its characters outside ASCII may be misread. Save it as UTF-8.")
        text = data.decode("cp1252", errors="replace")  # Windows editors call this encoding ANSI
    return text.replace("\u00a0", " ")  # text that was copied from a web page may have no-break spaces


def _refuse_runaway_aliases(path: Path, text: str) -> None:
    """Counts the nodes that the aliases would expand to, without expanding them, and refuses too many."""
    anchor_sizes: dict[str, int] = {}
    open_collections: list[tuple[str | None, int]] = []  # the anchor of each, and the total when it began
    total = 0
    for event in yaml.parse(text, _Loader):
        where = f"{path}, line {event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in open_collections):
                raise UsageError(f"{where}: *{event.anchor} contains itself, so it expands without end.")
            total += anchor_sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, total_before = open_collections.pop()
            anchor_sizes[anchor or ""] = total - total_before + 1
        total += 1 if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) else 0
        if total > MAX_NODES or len(open_collections) > MAX_DEPTH:
            limits = f"{MAX_NODES:,} values or {MAX_DEPTH} levels"
            raise UsageError(f"{where}: the file expands too far, beyond {limits}. Use fewer aliases.")


def _syntax_error_message(path: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    """Names a tab in the indentation if there is one up to the error, since the parser's own message does not."""
    error_line = error.problem_mark.line + 1 if error.problem_mark else 1
    for number, line in enumerate(text.splitlines()[: error_line + 1], start=1):
        if re.match(r"[ -]*\t+\s*[^#\s]", line):
            return f"{path}, line {number}: a tab in the indentation, which YAML forbids. Indent with spaces."
    remedy = "Check the indentation, brackets and quotes, and that a space follows each colon."
    return f"{path}, line {error_line}: {error.problem}. {remedy}"
