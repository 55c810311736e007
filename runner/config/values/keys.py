"""The keys that the schema has, so that a misspelt one is caught where it was written."""

from __future__ import annotations

import dataclasses
import functools

from runner.config.values.axes import Axis
from runner.config.values.coercion import field_types
from runner.config.values.schema import LATER_KEYS, OPEN_KEYS, PointConfig, SweepConfig, is_under
from runner.core.errors import suggest


@functools.cache
def all_keys() -> frozenset[str]:
    keys = {"suite"}
    for name, annotation in (field_types(PointConfig) | field_types(SweepConfig)).items():
        nested = field_types(annotation) if dataclasses.is_dataclass(annotation) else {}  # type: ignore[arg-type]
        keys |= {name, *(f"{name}.{each}" for each in nested)}
    return frozenset(keys - {"framework.name", "framework.rank", "framework._target_", "device.name", "device.kind"})


def check_key(axis: Axis) -> None:
    """A workload's options are checked once it is known which workloads there are."""
    key = axis.key
    if (
        key.startswith("expect.")
        and key.count(".") == 1
        and not all(isinstance(each, dict) for each in axis.values()[:1])
    ):
        raise axis.mistake(f"{key} needs an end. Write {key}.min or {key}.max.")
    if key not in all_keys() and not is_under(key, ("workload", *OPEN_KEYS, *LATER_KEYS)):
        nested = sorted(each for each in all_keys() if each.endswith(f".{key}"))
        hint = f"Did you mean {nested[0]}?" if nested else suggest(key, all_keys())
        if not hint.startswith("Did"):
            hint = f"An option of a workload is written workload.{key}; --help lists the other keys."
        raise axis.mistake(f"unknown key {key}. {hint}")
