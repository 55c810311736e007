"""Identifies the two devices of a copy from one device to another."""

from __future__ import annotations

from runner.core.result import Result

PAIR_FIELDS = ("device", "options.peer", "options.sender")  # the fields of a task that choose the two devices


def device_pair(result: Result) -> tuple[int, int] | None:
    """Returns the indices of the sending and the receiving device, if the task names both."""
    options = result.task.options
    if result.declared.transfer and isinstance(options.get("peer"), int):
        return options.get("sender") or result.task.device_index, options["peer"]
    return None
