"""Lists the keys that the schema has, so that a misspelt key is reported where it was written."""

from __future__ import annotations

import dataclasses
import functools

from runner.config.values.axes import Axis
from runner.config.values.coercion import field_types
from runner.config.values.schema import BLOCK_KEYS, LATER_KEYS, OPEN_KEYS, PointConfig, SweepConfig, is_under
from runner.core.errors import suggest


@functools.cache
def all_keys() -> frozenset[str]:
    """Returns the dotted keys that a user may set, apart from workloads' options and the keys below `OPEN_KEYS`."""
    keys = {"suite"}
    for name, annotation in (field_types(PointConfig) | field_types(SweepConfig)).items():
        nested = field_types(annotation) if dataclasses.is_dataclass(annotation) else {}  # type: ignore[arg-type]
        keys |= {name, *(f"{name}.{field}" for field in nested)}
    return frozenset(keys - {"framework.name", "framework.rank", "framework._target_", "device.name", "device.kind"})


def check_key(axis: Axis) -> None:
    """Refuses a key that the schema lacks. A workload's options are checked later, once the workloads are known."""
    key = axis.key
    if key.startswith("expect.") and key.count(".") == 1 and not isinstance(axis.values()[0], dict):
        raise axis.error(f"{key} does not say whether it is a minimum or a maximum. Write {key}.min or {key}.max.")
    if key in BLOCK_KEYS:
        raise axis.error(f"{key} describes one block of a suite. Write it there, as `{key}: {axis.values()[0]}`.")
    if key not in all_keys() and not is_under(key, ("workload", *OPEN_KEYS, *LATER_KEYS)):
        longer_keys = sorted(known for known in all_keys() if known.endswith(f".{key}"))
        hint = f"Did you mean {longer_keys[0]}?" if longer_keys else suggest(key, all_keys())
        if not hint.startswith("Did"):
            hint = f"An option of a workload is written workload.{key}; --help lists the other keys."
        raise axis.error(f"unknown key {key}. {hint}")
