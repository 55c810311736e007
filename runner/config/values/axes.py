"""An axis is one key and the values that it takes, from the command line or from a suite's block."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, QuotedString, RangeSweep
from hydra.errors import HydraException

from runner.config.values.schema import LATER_KEYS, LITERAL_KEYS, OPEN_KEYS, is_under
from runner.config.values.spellings import Typed, canonical_key
from runner.core.errors import UsageError, suggest

REMOVED = object()  # the value of `~key`

_PATH_OPTIONS = ("function", "reference", "flops", "bytes", "inputs", "module", "problem", "solution")
PATH_KEYS = ("framework.python", *(f"workload.{name}" for name in _PATH_OPTIONS))
_FUNCTION = re.compile(r"\s*(range|choice|glob|interval|sort|shuffle|tag|int|float|str|bool)\s*\(")
_STRUCTURE = re.compile(r"""[\[\]{}()'"\\]""")
_KEY = re.compile(r"[\w$/@.-]+")


@dataclass(frozen=True)
class Axis:
    key: str
    count: int  # known before the values are listed: there may be billions
    values: Callable[[], Sequence[Any]]
    origin: str | None = None  # "FILE, line N"; None is the command line
    added: bool = False  # written with +
    glob: Glob | None = None  # stands for the values until the group's options are known

    @classmethod
    def of(cls, key: str, values: Sequence[Any], origin: str | None = None, added: bool = False) -> Axis:
        return cls(key, len(values), lambda: values, origin, added)

    def mistake(self, message: object) -> UsageError:
        return UsageError(f"{self.origin}: {message}" if self.origin else str(message))


def parse_override(text: str, commands: Sequence[str] = ()) -> Axis:
    key, equals, value = text.partition("=")
    bare = key.strip().lstrip("+~")
    if key.startswith("~") and _KEY.fullmatch(bare):
        return Axis.of(canonical_key(bare), [REMOVED])
    if not equals or not _KEY.fullmatch(bare):
        hint = (
            suggest(text, commands) if suggest(text, commands).startswith("Did") else "Write KEY=VALUE, with no spaces."
        )
        raise UsageError(f"{text!r} is neither a command nor an override. {hint}")
    added = key.startswith("+")
    return parse_values(bare if added and "/" in bare else canonical_key(bare), value, added=added)


def parse_values(key: str, text: str, origin: str | None = None, added: bool = False) -> Axis:
    """Plain lists are split here, since Hydra's grammar refuses accents and reads 1.10 as 1.1. The rest is Hydra's."""
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    if key in LITERAL_KEYS or (key == "hosts" and re.search(r"\w\[[\d,-]+\]", text)):  # Slurm's ranges
        literal = text[1:-1].replace(f"\\{text[0]}", text[0]) if quoted else text
        return Axis.of(key, [None if text == "null" else literal], origin, added)
    free_text = key in PATH_KEYS or key.startswith("env.")
    is_hydras = _FUNCTION.match(text) or (text[:1] in "'\"" or "${" in text if free_text else _STRUCTURE.search(text))
    if not is_hydras or not text:
        return listed(key, [Typed(piece.strip()) for piece in text.split(",")], origin, added)
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, RecursionError) as error:
        if is_under(key, LATER_KEYS) and not text.endswith("]"):  # prose, such as `q (fused)`
            return Axis.of(key, [text], origin, added)
        raise Axis.of(key, [], origin).mistake(
            f"cannot read {key}={text[:200]}: {str(error).splitlines()[0][:200]}"
        ) from None
    parsed = override.value()
    if isinstance(parsed, Glob):
        return Axis(key, 0, list, origin, added, glob=parsed)
    if override.is_interval_sweep():
        raise Axis.of(key, [], origin).mistake(f"{key}={text} has no end of values. Use range() or a list.")
    if isinstance(parsed, RangeSweep):
        return Axis(key, _range_length(parsed), lambda: list(override.sweep_iterator()), origin, added)
    values = override.sweep_iterator() if override.is_sweep_override() else [parsed]
    return listed(key, [_unquoted(each) for each in values], origin, added)


def listed(key: str, values: list[Any], origin: str | None = None, added: bool = False) -> Axis:
    axis = Axis.of(key, values, origin, added)
    texts = [] if is_under(key, LATER_KEYS) else [str(each) for each in values]
    if len(values) > 1 and "" in texts and not is_under(key, OPEN_KEYS):
        raise axis.mistake(
            f"{key}={','.join(texts)} has an empty value. Remove the extra comma, and any space after one."
        )
    if not key.startswith("env.") and any(re.match(r"0[0-9]{2}", text) for text in texts[1:]):
        whole = re.sub(r",(?=[0-9]{3}(?![0-9]))", "", ",".join(texts)) if len(texts) == 2 else "1024"
        raise axis.mistake(
            f"{key}={','.join(texts)} has a value with a leading zero. A comma separates the values of a sweep: "
            f"if it was meant to group digits, write {key}={whole}."
        )
    return axis


def _range_length(sweep: RangeSweep) -> int:
    assert sweep.start is not None and sweep.stop is not None
    try:
        return max(0, math.ceil((sweep.stop - sweep.start) / sweep.step))
    except (ZeroDivisionError, OverflowError, ValueError):
        raise UsageError(
            f"range({sweep.start},{sweep.stop},{sweep.step}) never ends. Give a finite range and step."
        ) from None


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(each) for each in value]
    if isinstance(value, dict):
        return {_unquoted(key): _unquoted(each) for key, each in value.items()}
    return value.text if isinstance(value, QuotedString) else value
