"""Converts the config's values to the types of a dataclass's fields, and says what is wrong with one that does not fit.

pydantic is not used. Importing it and building its validators adds a fifth to the time of a dry run, and the rules here
(aliases, `null` as text, `1e3` as a whole number) and the messages would still have to be written by hand.
"""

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
_MISFIT = object()  # the result of a conversion that failed; None cannot serve, since it is a valid value


@functools.cache
def field_types(cls: type) -> dict[str, Any]:
    """Returns the annotation of each field that the dataclass's constructor takes."""
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def build(cls: type[T], data: dict[str, Any], prefix: str = "") -> T:
    """Makes the dataclass from a node of the config. `prefix` is that node's key and a dot, for messages."""
    known = field_types(typing.cast(type, cls))
    if unknown := [f"{prefix}{name}" for name in data if name not in known]:
        raise UsageError(f"unknown key {unknown[0]}. {suggest(unknown[0], (prefix + name for name in known))}")
    values = {name: coerce(value, known[name], prefix + name) for name, value in data.items()}
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.init and field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise UsageError(f"{prefix}{field.name} is not set.")
    return cls(**values)


def coerce(value: Any, annotation: Any, key: str) -> Any:
    """Converts the key's value to the annotation's type, or to the first member of a union that it fits."""
    if type(value) is annotation and annotation in (bool, int, str):  # the usual case, in a sweep of thousands
        return value
    options = _alternatives(annotation)
    nulls = ("null",) if key.startswith("env.") else ("null", "")  # an empty variable is not the same as an unset one
    if type(None) in options and (value is None or (isinstance(value, Typed) and value.lower() in nulls)):
        return None
    for option in options:
        if option is not type(None) and (converted := _convert(value, option, key)) is not _MISFIT:
            return converted
    literals = [option for option in options if typing.get_origin(option) is Literal]
    words = [str(word) for literal in literals for word in typing.get_args(literal)]
    nouns = [_NOUNS.get(option, "a mapping or list") for option in options if option not in literals]
    expected = " or ".join(filter(None, [", ".join(words), *nouns]))
    hint = f" {suggest(str(value), words)}" if words and suggest(str(value), words).startswith("Did") else ""
    raise UsageError(f"{key}={'null' if value is None else value} is not valid: it takes {expected}.{hint}")


@functools.cache
def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return typing.get_args(annotation) if typing.get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _convert(value: Any, annotation: Any, key: str) -> Any:
    """Returns the value as the annotation's type, which is no union, or else `_MISFIT`."""
    if annotation is bool:
        return _TRUTHS.get(str(value).strip().lower(), _MISFIT)
    if annotation in (int, float):
        return _number(value, annotation)
    if annotation is str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return _MISFIT if isinstance(value, dict | list | None) else text
    if dataclasses.is_dataclass(annotation) and isinstance(annotation, type):
        return build(annotation, value or {}, f"{key}.") if isinstance(value, dict | None) else _MISFIT
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Literal:
        words = {str(word): word for word in arguments}
        return _MISFIT if (word := choose(str(value), words)) is None else words[word]
    if origin is dict and isinstance(value, dict | None):
        item_type = arguments[1] if arguments else Any
        return {str(name): coerce(item, item_type, f"{key}.{name}") for name, item in (value or {}).items()}
    if origin in (list, tuple) and isinstance(value, list):
        item_type = arguments[0] if len(set(arguments) - {...}) == 1 else Any  # a tuple's items may differ in type
        return [coerce(item, item_type, key) for item in value]
    return _MISFIT if origin in (dict, list, tuple) else plain(value)


def _number(value: Any, kind: type) -> Any:
    """Returns the value as an int or a float, or else `_MISFIT`. A float is an int only if it is whole, as 1e3 is."""
    number = plain(Typed(value.strip())) if isinstance(value, str) else value
    is_finite = isinstance(number, int | float) and not isinstance(number, bool) and math.isfinite(number)
    return kind(number) if is_finite and (kind is float or number == int(number)) else _MISFIT
