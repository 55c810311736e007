"""Reads how often a suite's block occurs in one pass of a model, and writes that into its jobs as `Job.parts`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from runner.config.composition.trees import Tree, assign, resolved
from runner.config.values.axes import Axis
from runner.config.values.coercion import coerce
from runner.config.values.keys import all_keys
from runner.config.values.schema import LATER_KEYS, is_under
from runner.config.values.sizes import parse_seconds
from runner.config.values.spellings import choose, plain
from runner.core.errors import UsageError
from runner.core.task import Job

# Blocks of one model may differ in these keys, as those of a model in mixed precision do in their dtype.
_OWN_KEYS = ("dtype", "tf32", "passes", "mode", "threads", "seed", "env", "measure.cache", "framework.compile")


@dataclass(frozen=True)
class Model:
    """A suite file that has `calls`."""

    name: str
    entries: int  # how many blocks have `calls`. A block that lists several workloads counts once for each
    recorded: dict[str, Any]  # the file's `recorded:` mapping
    texts: list[str]  # its values of `calls` and `recorded_s` as they were written, which may have interpolations


@dataclass(frozen=True)
class Occurrence:
    """What one block says about its place in a model."""

    model: Model
    number: int  # its position in the file
    axes: dict[str, Axis]  # all that the block sets, `calls` and `recorded_s` included

    def part(self, job: Job, point: list[tuple[Axis, Any]], tree: Tree) -> dict[str, Any]:
        """Returns the element of `Job.parts` for one of the block's jobs. docs/results.md lists its fields."""
        own = {axis.key: axis for axis, _ in point if self._has(axis)}
        outside = [(axis, value) for axis, value in point if not self._has(axis) and _may_change_work(axis, job)]
        fixed = [key for key, axis in own.items() if axis.count == 1 and is_under(key, _OWN_KEYS)]
        if not any(axis.key == "measure.sync" and axis.count > 1 for axis, _ in point):
            fixed.append("measure.sync")  # its default depends on the workload
        part = {
            "pass": self.model.name,
            "operator": job.label if "label" in own and job.label else _operator_name(job, own),
            "times": self._read("calls", tree),
            "of": self.model.entries,
            "block": f"{self.number} {job.task.workload}",
            "own": [key.removeprefix("measure.").removeprefix("framework.") for key in fixed],
            "swept": {axis.key: str(value) for axis, value in outside if axis.count > 1},
        }
        if any(is_under(axis.key, ("size", "workload")) for axis, _ in outside):
            return part  # the recorded times are those of the block's own shapes
        recorded_s = self._read("recorded_s", tree) if "recorded_s" in self.axes else None
        recorded = self.model.recorded
        if "dtype" in self.axes and "dtype" not in own:  # the command line has replaced the dtype that was recorded
            recorded = recorded | {"dtype": str(self.axes["dtype"].values()[0])}
        return part | {"recorded_s": recorded_s, "recorded": recorded}

    def _has(self, axis: Axis) -> bool:
        """Says whether the axis is the block's, and not one that replaced it."""
        return axis.key in self.axes and self.axes[axis.key].origin == axis.origin

    def _read(self, key: str, tree: Tree) -> float | None:
        axis = self.axes[key]
        try:
            value = resolved(assign(tree, "_block", axis.values()[0]), "_block")
            return _calls(value) if key == "calls" else seconds(key, value)
        except UsageError as error:
            raise axis.error(error) from None


def seconds(key: str, value: Any) -> float | None:
    """Reads a recorded time, which may have a unit, or be null."""
    if plain(value) is None:
        return None
    if (time_s := parse_seconds(str(value))) is None:
        raise UsageError(f"{key}: {value} is not valid: it takes a time, such as 5.8e-6 or 5.8us.")
    return time_s


def _calls(value: Any) -> float:
    """An operator that runs in only some passes has a fraction."""
    if (calls := coerce(value, int | float, "calls")) <= 0:
        raise UsageError(f"calls must be above 0, got calls: {value}. To leave the operator out, remove its block.")
    return calls


def _may_change_work(axis: Axis, job: Job) -> bool:
    """Is true for the size, for an option that is no mere setting, and for a key or group of the user's own."""
    if axis.key == "workload":  # it only filters the blocks
        return False
    if axis.key.startswith("workload."):
        return choose(axis.key.split(".")[1], job.declared.settings) is None
    return axis.key == "size" or (axis.key.partition(".")[0] not in all_keys() and not is_under(axis.key, LATER_KEYS))


def _operator_name(job: Job, own: dict[str, Axis]) -> str:
    """A setting is named only if the block fixes it, since two blocks of one model may differ in nothing else."""
    task, declared = job.task, job.declared
    fixed = {key.removeprefix("workload.") for key, axis in own.items() if axis.count == 1}
    prefix = "backward of " if "passes" in fixed and task.passes == "backward" else ""
    if isinstance(call := task.options.get("call"), str):
        return prefix + call
    shown = [name for name in declared.chosen if name in task.options.keys() - (set(declared.settings) - fixed)]
    shown = [name for name in shown if name not in declared.sized or task.options[name] != task.size]
    return " ".join([prefix + task.workload, f"size={task.size}", *(f"{name}={task.options[name]}" for name in shown)])
