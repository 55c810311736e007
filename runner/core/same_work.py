"""Decides whether two tasks do the same work.

Every command that puts tasks side by side asks this of `work_key`. They differ only in which fields they let vary.
"""

from __future__ import annotations

from collections.abc import Iterable

from runner.core.task import Declaration, Task, digest

# These fields say how a framework runs the work. They do not change the inputs, so the output must stay the same.
EXECUTION = ("mode", "compile", "python", "env", "threads", "cache", "sync")
# These say where the work is done, and on which numbers.
CONDITIONS = ("framework", "device", "together", "dtype", "tf32", "seed")

# A field on the right gets its default from the one on the left, so it may differ wherever that one does.
_DEPENDENT = {"workload": ("sync",), "cache": ("sync",), "mode": ("compile",)}


def work_key(task: Task, declared: Declaration, ignoring: Iterable[str]) -> str:
    """Returns a key that is equal for two tasks if they differ only in the fields that are ignored.

    Fields are named as in `Task.flat`, and "options" or "env" stands for all that is under it. "device.index" lets
    the index differ, but not the kind of device. Options that only describe the work, such as `unit`, never count.
    """
    ignored = {name for given in ignoring for name in (given, *_DEPENDENT.get(given, ()))}
    ignored |= {f"options.{name}" for name in declared.descriptive}
    if "size" in ignored:  # an option such as mm's `m` is the size unless it is given
        ignored |= {f"options.{name}" for name in declared.sized if task.options[name] == task.size}
    fields = task.flat() | {"device": task.device_kind, "device.index": task.device_index}
    prefixes = tuple(f"{name}." for name in ignored)
    return digest({name: value for name, value in fields.items() if not f"{name}.".startswith(prefixes)})


def ranking_key(task: Task, declared: Declaration) -> str:
    """Is equal for tasks that are different ways of doing the same work, so that one of them is the fastest.

    Tasks for which the user states different numbers of items are not, even if only a setting tells them apart.
    """
    work = work_key(task, declared, [*EXECUTION, *CONDITIONS, *(f"options.{name}" for name in declared.settings)])
    items = task.options.get("items") if "items" in declared.descriptive else None
    return f"{work} {items}"
