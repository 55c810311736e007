"""From the keywords of `tensorbench.sweep` to the command line that says the same."""

from __future__ import annotations

import re
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from runner.config.values.axes import PATH_KEYS
from runner.config.values.schema import GROUPS, LATER_KEYS, LITERAL_KEYS, OPEN_KEYS, is_under
from runner.core.errors import UsageError
from runner.core.task import flatten

_FLAGS = ("config_dir", "config_path", "config_name")


def as_arguments(keys: dict[str, Any]) -> list[str]:
    arguments = []
    for key, value in (flatten({**keys, "tags": {}}) | {key: keys[key] for key in keys.keys() & {"tags"}}).items():
        key = key.removesuffix(".name") if key.removesuffix(".name") in GROUPS else key
        if key in _FLAGS:
            arguments += [] if value is None else [f"--{key.replace('_', '-')}={value}"]
        elif isinstance(value, list) and key != "tags":
            if not value or (key in LITERAL_KEYS and len(value) > 1):
                raise UsageError(f"{key}={value} must have {'one value' if value else 'a value'}.")
            # Hydra's grammar reads the whole list if it starts with a quote, and else it is split at its commas.
            spelt = [_spelt(key, each) for each in value]
            needs_grammar = any(each[:1] in "'[{" for each in spelt) and key not in LITERAL_KEYS
            arguments.append(
                f"{key}=choice({','.join(map(_exact, value))})" if needs_grammar else f"{key}={','.join(spelt)}"
            )
        else:
            arguments.append(f"{key}={_spelt(key, value)}")
    return arguments


def _spelt(key: str, value: Any) -> str:
    """Text is read as on the command line, except where it is the user's own: there it is one value, and text."""
    is_own = key in (*PATH_KEYS, *LATER_KEYS) or is_under(key, (*OPEN_KEYS, "tags", "hydra"))
    if isinstance(value, str) and (not is_own or re.fullmatch(r"range\([\d,-]+\)", value)):
        return value
    return _exact(value)


def _exact(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_exact, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_exact(each)}" for name, each in value.items()) + "}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value).lower()
