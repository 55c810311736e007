"""Parses overrides into axes. An axis is one key with the values that a sweep gives it."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, QuotedString, RangeSweep
from hydra.errors import HydraException

from runner.config.values.schema import LATER_KEYS, OPEN_KEYS, is_calls, is_literal, is_under
from runner.config.values.spellings import REMOVED, Typed, canonical_key, map_leaves
from runner.core.errors import UsageError, suggest
from runner.core.operator_call import split_calls

_PATH_OPTIONS = ("function", "reference", "flops", "bytes", "items", "inputs", "module", "problem", "solution")
PATH_KEYS = ("suite", "framework.python", *(f"workload.{name}" for name in _PATH_OPTIONS))
_HYDRA_FUNCTION = re.compile(r"\s*(range|choice|glob|interval|sort|shuffle|tag|int|float|str|bool)\s*\(")
_HYDRA_PUNCTUATION = re.compile(r"""[\[\]{}()'"\\]""")
_KEY = re.compile(r"[\w$/@.-]+")


@dataclass(frozen=True)
class Axis:
    """One key and its values, from the command line or from a block of a suite."""

    key: str
    origin: str | None = None  # where it was written, such as "FILE, line N"; None is the command line
    added: bool = False  # whether the key was written with a `+`
    count: int = 0  # is known before the values are listed, since a range may have billions
    values: Callable[[], Sequence[Any]] = list
    glob: Glob | None = None  # stands for the values until the group's options are known

    def with_values(self, values: Sequence[Any]) -> Axis:
        return Axis(self.key, self.origin, self.added, len(values), lambda: values)

    def error(self, message: object) -> UsageError:
        """Returns an error whose message starts with the file and line of the axis, if it has them."""
        return UsageError(f"{self.origin}: {message}" if self.origin else str(message))


def parse_override(text: str, commands: Sequence[str] = ()) -> Axis:
    """Parses one word of the command line. `commands` are suggested for a word that is no override."""
    prefixed_key, equals, value = text.partition("=")
    key = prefixed_key.strip().lstrip("+~")
    if text.startswith("~") and _KEY.fullmatch(key):
        return Axis(canonical_key(key)).with_values([REMOVED])
    if not equals or not _KEY.fullmatch(key):
        suggestion = suggest(text, commands)
        hint = suggestion if suggestion.startswith("Did") else "Write KEY=VALUE, with no spaces."
        raise UsageError(f"{text!r} is neither a command nor an override. {hint}")
    added = text.startswith("+")
    return parse_values(Axis(key if added and "/" in key else canonical_key(key), added=added), value)


def parse_values(axis: Axis, text: str) -> Axis:
    """Returns the axis with the values that the text after `=` gives it.

    A plain list is split here, since Hydra's grammar refuses accents and reads 1.10 as 1.1. Hydra parses the rest.
    """
    if is_literal(axis.key, text):
        is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        literal = text[1:-1].replace(f"\\{text[0]}", text[0]) if is_quoted else text
        return axis.with_values([None if text == "null" else literal])
    if is_calls(axis.key, text):
        return with_checked_values(axis, split_calls(text))
    if axis.key in PATH_KEYS or axis.key.startswith("env."):  # brackets and backslashes are ordinary text in these
        needs_grammar = text.startswith(("'", '"')) or "${" in text
    else:
        needs_grammar = bool(_HYDRA_PUNCTUATION.search(text))
    if needs_grammar or _HYDRA_FUNCTION.match(text):
        return _parse_with_hydra(axis, text)
    return with_checked_values(axis, [Typed(piece.strip()) for piece in text.split(",")])


def with_checked_values(axis: Axis, values: list[Any]) -> Axis:
    """Returns the axis with these values, unless they look like the result of a misplaced comma."""
    key, texts = axis.key, [] if is_under(axis.key, LATER_KEYS) else [str(value) for value in values]
    joined = ",".join(texts)
    if len(values) > 1 and "" in texts and not is_under(key, OPEN_KEYS):
        raise axis.error(f"{key}={joined} has an empty value. Remove the extra comma, and any space after one.")
    if not key.startswith("env.") and any(re.match(r"0[0-9]{2}", text) for text in texts[1:]):
        number = re.sub(r",(?=[0-9]{3}(?![0-9]))", "", joined) if len(texts) == 2 else "1024"
        raise axis.error(
            f"{key}={joined} has a value with a leading zero. A comma separates the values of a sweep: "
            f"if it was meant to group digits, write {key}={number}."
        )
    return axis.with_values(values)


def _parse_with_hydra(axis: Axis, text: str) -> Axis:
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, RecursionError) as error:
        with contextlib.suppress(ValueError, RecursionError):  # JSON can quote a mapping's key, and Hydra cannot
            return axis.with_values(json.loads("[" + re.sub(r"^choice\((.*)\)$", r"\1", text) + "]"))
        if is_under(axis.key, LATER_KEYS) and not text.endswith("]"):  # a label such as `q (fused)`
            return axis.with_values([text])
        raise axis.error(f"cannot read {axis.key}={text[:200]}: {str(error).splitlines()[0][:200]}") from None
    parsed = override.value()
    if isinstance(parsed, Glob):
        return replace(axis, glob=parsed)
    if override.is_interval_sweep():
        raise axis.error(f"{axis.key}={text} has infinitely many values. Use range() or a list.")
    if isinstance(parsed, RangeSweep):
        return replace(axis, count=_range_length(parsed), values=lambda: list(override.sweep_iterator()))
    values = list(override.sweep_iterator()) if override.is_sweep_override() else [parsed]
    unquoted = map_leaves(values, lambda leaf: leaf.text if isinstance(leaf, QuotedString) else leaf)
    return with_checked_values(axis, unquoted)


def _range_length(sweep: RangeSweep) -> int:
    assert sweep.start is not None and sweep.stop is not None
    try:
        return max(0, math.ceil((sweep.stop - sweep.start) / sweep.step))
    except (ZeroDivisionError, OverflowError, ValueError):
        written = f"range({sweep.start},{sweep.stop},{sweep.step})"
        raise UsageError(f"{written} never ends. Give a finite range and step.") from None
