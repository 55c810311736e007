"""Holds plain values against the annotations of a dataclass, and says what is wrong in the user's terms."""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from typing import Any, Literal, TypeVar, Union

from runner.config.values.spellings import Typed, choose, plain
from runner.core.errors import UsageError, suggest

T = TypeVar("T")

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_NOUNS = {
    int: "a whole number",
    float: "a number, with no unit (times are in seconds)",
    bool: "true or false",
    str: "text",
    type(None): "null",
}


class _Unfit(Exception):
    pass


@functools.cache
def field_types(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {each.name: hints[each.name] for each in dataclasses.fields(cls) if each.init}


def build(cls: type[T], data: dict[str, Any], prefix: str = "") -> T:
    known = field_types(typing.cast(type, cls))
    for key in data:
        if key not in known:
            raise UsageError(
                f"unknown key {prefix}{key}. {suggest(prefix + str(key), (prefix + name for name in known))}"
            )
    values = {key: coerce(value, known[key], prefix + key) for key, value in data.items()}
    for each in dataclasses.fields(cls):  # type: ignore[arg-type]
        if each.init and each.name not in values and each.default is each.default_factory is dataclasses.MISSING:
            raise UsageError(f"{prefix}{each.name} is not set.")
    return cls(**values)


def coerce(value: Any, annotation: Any, key: str) -> Any:
    if type(value) is annotation and annotation in (bool, int, str):  # most values are, and a sweep may have thousands
        return value
    options = _alternatives(annotation)
    nulls = ("null",) if key.startswith("env.") else ("null", "")  # an empty variable means something
    if type(None) in options and (value is None or (isinstance(value, Typed) and value.lower() in nulls)):
        return None
    for option in options:
        try:
            return _convert(value, option, key)
        except _Unfit:
            continue
    words = [
        str(word) for option in options if typing.get_origin(option) is Literal for word in typing.get_args(option)
    ]
    nouns = [_NOUNS.get(option, "a mapping or list") for option in options if typing.get_origin(option) is not Literal]
    hint = f" {suggest(str(value), words)}" if words and suggest(str(value), words).startswith("Did") else ""
    given = "null" if value is None else value
    raise UsageError(
        f"{key}={given} is not valid: it takes {' or '.join(filter(None, [', '.join(words), *nouns]))}.{hint}"
    )


@functools.cache
def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return typing.get_args(annotation) if typing.get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _convert(value: Any, annotation: Any, key: str) -> Any:
    if annotation is bool:
        return _require(_TRUTHS.get(str(value).strip().lower()))
    if annotation in (int, float):
        return _number(value, annotation)
    if annotation is str:
        _require(None if isinstance(value, dict | list) else value)
        return str(value).lower() if isinstance(value, bool) else str(value)
    if annotation is type(None):
        raise _Unfit
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Literal:
        spelt = {str(word): word for word in arguments}
        return spelt[_require(choose(str(value), spelt))]
    if origin is dict or dataclasses.is_dataclass(annotation):
        mapping = {} if value is None else _require(value if isinstance(value, dict) else None)
        if origin is not dict:
            return build(annotation, mapping, f"{key}.")
        return {
            str(name): coerce(each, arguments[1] if arguments else Any, f"{key}.{name}")
            for name, each in mapping.items()
        }
    if origin in (list, tuple):
        items = _require(value if isinstance(value, list) else None)
        return [coerce(each, arguments[0] if len({*arguments} - {...}) == 1 else Any, key) for each in items]
    return plain(value)


def _number(value: Any, kind: type) -> Any:
    number = plain(Typed(value.strip())) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not math.isfinite(number):
        raise _Unfit
    if kind is int and number != int(number):
        raise _Unfit
    return kind(number)


def _require(value: Any) -> Any:
    if value is None:
        raise _Unfit
    return value
