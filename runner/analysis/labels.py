"""What tells the tasks of a sweep apart, and what they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from runner.core.result import Result
from runner.core.task import Task
from runner.core.units import amount

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

Fields = dict[str, str]  # a task's flat fields as text; one that is unset is left out

SIZED_IN_BYTES = ("copy", "offload", "integrity")
_ORDER = ("workload", "size", "options", "framework", "device", "dtype", "mode")
_BARE = ("workload", "framework", "device", "dtype", "mode")
_USUAL = {"tf32": "false", "mode": "eager", "cache": "hot", "sync": "batch", "seed": "0"}
_FOLLOWS = "size"


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def size_text(task: Task) -> str:
    if task.workload not in SIZED_IN_BYTES:
        return str(task.size)
    # Rounding could make two sizes read alike, so only a size that its unit holds exactly is given in that unit.
    text = amount(task.size)
    number = float(text.split()[0])
    return text if any(number * 1024**power == task.size for power in range(5)) else f"{task.size} B"


def task_fields(tasks: Sequence[Task]) -> list[Fields]:
    """An option that takes its value from the size, as mm's `m` does by default, reads `size`."""
    following = _following_size(tasks)
    described = []
    for task in tasks:
        fields = {name: _text(value) for name, value in task.flat().items() if value is not None}
        for name, value in task.options.items():
            if value == task.size and (task.workload, name, value) in following:
                fields[f"options.{name}"] = _FOLLOWS
        described.append({**fields, "size": size_text(task)})
    return described


def _following_size(tasks: Sequence[Task]) -> set[tuple[str, str, int]]:
    """The values of options that equal the size because they follow it, rather than by coincidence."""
    points = {
        (t.workload, name, value, t.size) for t in tasks for name, value in t.options.items() if type(value) is int
    }
    following = set()
    for (workload, name), group in grouped(points, lambda point: point[:2]).items():
        chosen = {value for _, _, value, size in group if value != size}
        only_with_its_size = {value for _, _, value, _ in group} - chosen
        if not chosen or len(only_with_its_size) > 1:
            following |= {(workload, name, value) for value in only_with_its_size}
    return following


def result_fields(results: Sequence[Result]) -> list[Fields]:
    """The tasks' fields, with the side under `ab` and the sweep where there are several."""
    described = task_fields([result.task for result in results])
    several = len({result.sweep for result in results}) > 1
    for result, fields in zip(results, described, strict=True):
        if result.side:
            fields["side"] = result.side
        if several:
            fields["sweep"] = result.sweep
    return described


def varying(rows: Sequence[Fields]) -> list[str]:
    """The names of the fields that differ, other than merely because the workload does."""
    by_workload = grouped(rows, lambda row: row["workload"]).values()
    by_sync_default = grouped(rows, lambda row: (row["workload"], row["cache"])).values()

    def differs(name: str) -> bool:
        scopes = by_workload if name.startswith("options.") else by_sync_default if name == "sync" else [rows]
        return any(len({row.get(name) for row in scope}) > 1 for scope in scopes)

    return [name for name in _names(rows) if differs(name)]


def distinguishing(rows: Sequence[Fields]) -> list[Fields]:
    """Of each row, the fields that vary. An option counts only in the workloads where it does."""
    names = varying(rows)
    own = {workload: varying(group) for workload, group in grouped(rows, lambda row: row["workload"]).items()}
    return [
        {
            name: row[name]
            for name in names
            if name in row and (name in own[row["workload"]] or not name.startswith("options."))
        }
        for row in rows
    ]


def shared(rows: Sequence[Fields]) -> Fields:
    """What every row has, without the settings that hardly anyone changes and that were left alone."""
    first = rows[0]
    common = [name for name in _names([first]) if all(row.get(name) == first[name] for row in rows)]
    return {name: first[name] for name in common if first[name] not in (_USUAL.get(name), _FOLLOWS)}


def title(name: str) -> str:
    return name.removeprefix("options.")


def assignments(fields: Fields) -> str:
    return " ".join(_assignment(name, value) for name, value in fields.items())


def phrase(fields: Fields) -> str:
    """Such as `mm size=1024 torch float16`: values that explain themselves go without their names."""
    words = [value if name in _BARE else _assignment(name, value) for name, value in fields.items() if name != "sweep"]
    if "sweep" in fields:
        words.append(f"({fields['sweep']})" if words else fields["sweep"])
    return " ".join(words)


def labels(tasks: list[Task]) -> list[str]:
    """For each task its workload, then whatever tells it from the others."""
    return field_labels(task_fields(tasks))


def field_labels(rows: Sequence[Fields]) -> list[str]:
    return [phrase({"workload": row["workload"], **own}) for row, own in zip(rows, distinguishing(rows), strict=True)]


def _assignment(name: str, value: str) -> str:
    return f"{title(name)}={value.replace(' ', '') if name == 'size' else value}"


def _names(rows: Sequence[Fields]) -> list[str]:
    def place(name: str) -> int:
        stem = name.partition(".")[0]
        return _ORDER.index(stem) if stem in _ORDER else len(_ORDER)

    return sorted(dict.fromkeys(name for row in rows for name in row), key=place)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) or "''"
