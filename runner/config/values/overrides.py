"""Writes values and tasks as overrides, which `axes.parse_override` reads back.

This module imports neither Hydra nor OmegaConf, since `history` and the MLflow mirror use it and must start quickly.
An override is one word of a command line. It still needs `shlex.quote` or `shlex.join` before a shell reads it.
"""

from __future__ import annotations

import json
import re
from typing import Any

from runner.backends.catalog import CONF_DIR
from runner.config.values.schema import is_calls, is_literal
from runner.config.values.spellings import REMOVED, Typed, map_leaves, plain
from runner.core.operator_call import split_calls
from runner.core.task import Job, Task

# Our parser takes text with none of these characters as one value, and does not hand it to Hydra's grammar.
_NO_PUNCTUATION = re.compile(r"""[^,\[\]{}()'"\\]*""")
_NOT_A_CONSTANT = r"(?!\.?\d|(?i:true|false|null|inf|nan)$)"
# Hydra's grammar reads these as text without quotes. A mapping's key cannot be quoted at all.
_HYDRA_WORD = re.compile(_NOT_A_CONSTANT + r"(?![-:])(?:[\w./:-]|\$\{[^{}]+\})+", re.ASCII)
_HYDRA_MAPPING_KEY = re.compile(_NOT_A_CONSTANT + r"\w[\w./-]*", re.ASCII)
_INTERPOLATION_START = re.compile(r"(\\*)\$\{")  # OmegaConf halves the backslashes that precede one
_DOTTED_KEY_PART = re.compile(r"[\w$/@-]+")

_DEFAULT_TASK = Task("", "", "", 0)
_BUILT_IN_WORKLOADS = {path.stem for path in (CONF_DIR / "workload").glob("*.yaml")}


def override(key: str, value: Any) -> str:
    """Returns the override that sets the key to exactly this JSON value. The key may start with `+`."""
    return interpolating_override(key, escape_interpolations(value))


def interpolating_override(key: str, value: Any) -> str:
    """Returns an override for the value of an axis, in which `${...}` is still an interpolation."""
    if value is REMOVED:
        return f"~{key}"
    if not isinstance(value, str) or re.match(r"\+*hydra[./]", key):  # Hydra parses its own keys
        return f"{key}={hydra_literal(plain(value))}"
    if is_literal(key.lstrip("+"), value):  # the parser only strips the quotes, so backslashes are not doubled
        needs_quotes = value == "null" or value.startswith(("'", '"'))
        return key + '="' + value.replace('"', '\\"') + '"' if needs_quotes else f"{key}={value}"
    return f"{key}={value if _needs_no_quotes(key.lstrip('+'), value) else hydra_literal(value)}"


def escape_interpolations(value: Any) -> Any:
    """Returns the value with each `${` in its text escaped, so that OmegaConf resolves it to the value given."""
    return map_leaves(value, lambda leaf: _INTERPOLATION_START.sub(r"\1\1\\${", leaf) if "${" in str(leaf) else leaf)


def hydra_literal(value: Any) -> str:
    """Returns the value in Hydra's grammar, or as JSON if it holds a mapping key that the grammar cannot express."""
    if not _has_only_hydra_keys(value):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return "[" + ",".join(map(hydra_literal, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{hydra_literal(item)}" for name, item in value.items()) + "}"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if _HYDRA_WORD.fullmatch(value):
        return value
    # Hydra treats backslashes as escapes only before a quote. Double quotes stay readable inside a shell's single ones.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", value).replace('"', '\\"') + '"'


def task_overrides(job: Job, brief: bool = False) -> list[str]:
    """Returns the overrides that resolve to the job's task. Keys that are seldom set are left out at their defaults.

    `brief` also leaves out a built-in workload's defaults. `task.nodes` is not written, since it is the launcher's.
    """
    task, declared = job.task, job.declared
    values = {name: getattr(task, name) for name in ("workload", "framework", "device", "size", "dtype", "threads")}
    for key in ("tf32", "mode", "passes", "seed", "measure.cache", "measure.sync", "device.together"):
        field = key.rpartition(".")[2]
        values[key] = None if getattr(task, field) == getattr(_DEFAULT_TASK, field) else getattr(task, field)
    if declared.transfer and not declared.is_collective:  # its default is measure.sync=each
        values["measure.sync"] = None if brief and task.sync == "each" else task.sync
    values["size"] = task.size if declared.has_size else None
    values["framework.python"] = task.python
    values = {key: value for key, value in values.items() if value is not None}
    for name, value in _options_to_write(job, brief).items():
        values |= _dotted(f"workload.{name}", value)
    for key, mapping in (("framework.compile", task.compile), ("env", task.env)):
        values |= _dotted(key, mapping) if mapping else {}
    return [override(key, value) for key, value in values.items()]


def _options_to_write(job: Job, brief: bool) -> dict[str, Any]:
    declared = job.declared
    options = {name: value for name, value in job.task.options.items() if value != {}}
    if job.task.workload not in _BUILT_IN_WORKLOADS:  # the user's YAML may give any option another default
        return options | declared.omitted
    if not brief:
        return {name: value for name, value in options.items() if value is not None}
    follow_size = {name for name in declared.sized if options.get(name) == job.task.size}
    return {name: value for name, value in options.items() if name in declared.chosen and name not in follow_size}


def _dotted(key: str, value: Any) -> dict[str, Any]:
    """Splits a mapping into dotted keys. It stays whole if it is empty, or has a name such as `triton.cudagraphs`."""
    if not isinstance(value, dict) or not value or not all(_DOTTED_KEY_PART.fullmatch(str(name)) for name in value):
        return {key: value}
    return {path: leaf for name, item in value.items() for path, leaf in _dotted(f"{key}.{name}", item).items()}


def _needs_no_quotes(key: str, text: str) -> bool:
    if is_calls(key, text):
        return split_calls(text) == [text]
    if not _NO_PUNCTUATION.fullmatch(text) or text != text.strip():
        return False
    if isinstance(text, Typed):  # it had no quotes when it was read
        return True
    if key == "label" or key.startswith("env."):  # these keep `1.10` and `true` as text
        return text.lower() != "null"
    return bool(text) and plain(Typed(text)) == text


def _has_only_hydra_keys(value: Any) -> bool:
    if isinstance(value, dict):
        names = (name for name in value if isinstance(name, str))
        return all(map(_HYDRA_MAPPING_KEY.fullmatch, names)) and _has_only_hydra_keys(list(value.values()))
    return not isinstance(value, list) or all(map(_has_only_hydra_keys, value))
