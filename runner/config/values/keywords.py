"""Turns the keywords of `tensorbench.sweep` into the command line that means the same."""

from __future__ import annotations

import re
from typing import Any

from runner.config.values.axes import PATH_KEYS
from runner.config.values.overrides import hydra_literal
from runner.config.values.schema import LATER_KEYS, LITERAL_KEYS, OPEN_KEYS, group_or_key, is_under
from runner.core.errors import UsageError
from runner.core.task import flatten


def as_arguments(keywords: dict[str, Any]) -> list[str]:
    """Returns the flags and overrides. A list is a sweep and a dict gives dotted keys, but `tags` is one value."""
    values = flatten({key: value for key, value in keywords.items() if key != "tags"})
    arguments = []
    for key, value in values.items():
        if key not in ("config_dir", "config_path", "config_name"):
            arguments.append(_override(group_or_key(key), value))
        elif value is not None:
            arguments.append(f"--{key.replace('_', '-')}={value}")
    return [*arguments, f"tags={_value_text('tags', keywords['tags'])}"] if "tags" in keywords else arguments


def _override(key: str, value: Any) -> str:
    if not isinstance(value, list):
        return f"{key}={_value_text(key, value)}"
    if not value or (key in LITERAL_KEYS and len(value) > 1):
        raise UsageError(f"{key}={value} must have {'one value' if value else 'a value'}.")
    texts = [_value_text(key, item) for item in value]
    # Our parser splits a plain list at its commas. choice() hands the whole list to Hydra's grammar instead.
    if key not in LITERAL_KEYS and any(text[:1] in "'\"[{" for text in texts):
        return f"{key}=choice({hydra_literal(value)[1:-1]})"
    return f"{key}={','.join(texts)}"


def _value_text(key: str, value: Any) -> str:
    """Passes text on as if it had been typed, except that free text (a path, label or variable) stays one value."""
    is_free_text = key in (*PATH_KEYS, *LATER_KEYS) or is_under(key, (*OPEN_KEYS, "tags", "hydra"))
    if isinstance(value, str) and (not is_free_text or re.fullmatch(r"range\([\d,-]+\)", value)):
        return value
    return hydra_literal(value)
