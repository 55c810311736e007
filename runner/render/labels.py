"""What tells the tasks of a sweep apart, and what they share."""

from __future__ import annotations

from collections.abc import Sequence

from runner.core.grouping import grouped
from runner.core.result import Result, mixed_files
from runner.core.task import flatten
from runner.core.units import byte_size

Fields = dict[str, str]  # a task's flat fields as text; one that is unset is left out

_ORDER = ("label", "workload", "size", "options", "passes", "nodes", "framework", "host", "device", "dtype", "mode")
_BARE = ("label", "workload", "framework", "host", "device", "dtype", "mode")
_USUAL = {"tf32": "false", "mode": "eager", "cache": "hot", "sync": "batch", "seed": "0", "passes": "forward"}
_USUAL |= {"nodes": "1", "together": "false"}
_FOLLOWS = "size"


def size_text(result: Result) -> str:
    task = result.task
    if result.declared.size_unit != "bytes":
        return str(task.size)
    # Rounding could make two sizes read alike, so only a size that its unit holds exactly is given in that unit.
    text = byte_size(task.size)
    number = float(text.split()[0])
    return text if any(number * 1024**power == task.size for power in range(5)) else f"{task.size} B"


def result_fields(results: Sequence[Result]) -> list[Fields]:
    """The tasks' fields, with the side under `ab` and the sweep where there are several.

    An option that takes its value from the size, as mm's `m` does by default, reads `size`.
    """

    def sized(result: Result) -> set[tuple[str, str, int]]:
        return {(result.task.workload, name, result.task.options[name]) for name in result.declared.sized}

    chosen = {each for result in results for each in sized(result) if each[2] != result.task.size}
    several, described = len({result.sweep for result in results}) > 1, []
    mixed = set(mixed_files(results))
    for result in results:
        values = {**result.task.flat(), **flatten(result.declared.omitted, "options."), "side": result.side}
        values |= {f"options.{name}": _FOLLOWS for _, name, _ in sized(result) - chosen}
        values = {
            name: value
            for name, value in values.items()
            if name.removeprefix("options.") not in result.declared.in_label
        }
        values |= {"label": result.label, "size": size_text(result), "sweep": result.sweep if several else None}
        values["host"] = result.node
        values["code"] = result.code if mixed & result.files.keys() else None
        described.append({name: _text(value) for name, value in values.items() if value is not None})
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
    drives = not any(row.get("device", "cpu").startswith("cpu") for row in rows)  # then the host's threads do no work
    common = [name for name in common if not (drives and name == "threads")]
    return {name: first[name] for name in common if first[name] not in (_USUAL.get(name), _FOLLOWS)}


def heading(results: Sequence[Result], rows: Sequence[Fields]) -> str:
    """What all rows share, and then each workload's own chosen options that no column shows."""
    common, own = shared(rows), []
    for workload, pairs in grouped(zip(results, rows, strict=True), lambda pair: pair[1]["workload"]).items():
        chosen = tuple(f"options.{name}." for name in pairs[0][0].declared.chosen)
        fields = shared([row for _, row in pairs]).items()
        if text := assignments({k: v for k, v in fields if k not in common and f"{k}.".startswith(chosen)}):
            own.append(f"{workload}: {text}")
    return "; ".join([assignments(common), *own])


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


def labels(results: Sequence[Result]) -> list[str]:
    """For each its label or else its workload, then whatever tells it from the others that have the same label."""
    rows, names = result_fields(results), {}
    for label, places in grouped(range(len(rows)), lambda place: rows[place].get("label")).items():
        for place, own in zip(places, distinguishing([rows[place] for place in places]), strict=True):
            names[place] = phrase({"label": label, **own} if label else {"workload": rows[place]["workload"], **own})
    return [names[place] for place in range(len(rows))]


def _assignment(name: str, value: str) -> str:
    return f"{title(name)}={value.replace(' ', '') if name == 'size' else value}"


def _names(rows: Sequence[Fields]) -> list[str]:
    def place(name: str) -> int:
        stem = name.partition(".")[0]
        return _ORDER.index(stem) if stem in _ORDER else len(_ORDER)

    return sorted(dict.fromkeys(name for row in rows for name in row), key=place)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) or "''"
