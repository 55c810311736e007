"""What is measured (`Task`), and all else that a worker needs in order to measure it (`Job`)."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, TypeVar

from runner.core.dtypes import DTYPES

T = TypeVar("T")

# A field that came later is left out of the id at its default, so that stored sweeps still match new ones.
FIRST_FIELDS = 15  # up to `python`. Later ones go after them, and have plain defaults

# Between the config and a look at the machine, a task may hold these in place of a choice.
AUTO, INSTALLED, ALL, ALL_CORES = "auto", "installed", "all", 0


def device_name(kind: str, index: int | str) -> str:
    return kind if index == 0 else f"{kind}:{index}"


def field_values(value: Any) -> dict[str, Any]:
    """A dataclass as a shallow dict."""
    return {f.name: getattr(value, f.name) for f in fields(value)}


def from_fields(cls: type[T], data: dict[str, Any]) -> T:
    """A dataclass from those entries that it has a field for."""
    return cls(**{f.name: data[f.name] for f in fields(cls) if f.name in data})  # type: ignore[arg-type]


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Task:
    """One fully resolved point: everything that changes the work, and nothing about how long it is measured."""

    workload: str
    framework: str
    device: str  # "cuda" is index 0, "cuda:1" the next
    size: int
    dtype: str = "float32"
    tf32: bool = False
    threads: int = 1
    mode: str = "eager"
    cache: str = "hot"
    sync: str = "batch"
    seed: int = 0
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    compile: dict[str, Any] = field(default_factory=dict)
    python: str | None = None
    passes: str = "forward"
    nodes: int = 1  # of a cluster, that a collective spans
    together: bool = False  # the other devices do the same work at the same moment

    @cached_property
    def id(self) -> str:
        later = self.later_fields().items()
        return digest({name: value for name, value in field_values(self).items() if (name, value) not in later})

    @classmethod
    def later_fields(cls) -> dict[str, Any]:
        """Those that the first release lacked, with their defaults."""
        return {each.name: each.default for each in fields(cls)[FIRST_FIELDS:]}

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def device_kind(self) -> str:
        return self.device.partition(":")[0]

    @property
    def device_index(self) -> int:
        return int(self.device.partition(":")[2] or 0)

    @property
    def item_bytes(self) -> int:
        return DTYPES[self.dtype].item_bytes

    def flat(self) -> dict[str, Any]:
        """Every field under one level of dotted names, such as `options.layout` and `env.BEAM`."""
        return flatten(field_values(self))

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, **field_values(self)}


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


@dataclass(frozen=True)
class Measure:
    """How long a task is measured. None adapts."""

    time: float = 0.05
    rounds: int | None = None
    precision: float = 0.05
    max_time: float = 3.0
    iters: int | None = None
    warmup: int | None = None
    duration: float | None = None  # of one unbroken round, in place of all the others


@dataclass(frozen=True)
class Declaration:
    """What a workload says of one of its tasks. The layers above go by this, and never by its name."""

    size_unit: Literal["count", "elements", "bytes"] = "count"  # the last two are amounts of data
    headline: str = "gflops"
    transfer: bool = False
    processes: int = 0  # that run in step on each node; 0 for a task that takes one
    iterations: int = 0  # of each of those in a stress test, which runs once; 0 for the ranks of a collective
    counts_devices: bool = False  # it is not resolved until it has been told how many there are
    check: str | None = None  # what a process of its own checks the outputs against, if anything
    settings: list[str] = field(default_factory=list)  # the options that change how the work is done, not what it is
    subjects: list[str] = field(default_factory=list)  # those that name the user's code that is timed, or describe it
    sized: list[str] = field(default_factory=list)  # those that are the size unless they are given
    omitted: dict[str, Any] = field(default_factory=dict)  # those that the task leaves out, being at their defaults
    chosen: list[str] = field(default_factory=list)  # those that are not at their defaults
    in_label: list[str] = field(default_factory=list)  # those that need no column, since the label says them

    @property
    def is_collective(self) -> bool:
        return bool(self.processes) and not self.iterations


@dataclass(frozen=True)
class Job:
    """A task, with how it is measured and judged and where its code is."""

    task: Task
    workload_class: str  # "module.Class" or "FILE.py:Class"
    backend_class: str
    declared: Declaration = field(default_factory=Declaration)
    files: tuple[str, ...] = ()  # the user's code that it runs
    measure: Measure = Measure()
    expect: dict[str, dict[str, float]] = field(default_factory=dict)  # {"gbps": {"min": 20}}
    timeout: float = 300.0
    roofline: bool = True
    profile: bool = False
    larger: list[dict[str, Any]] = field(default_factory=list)  # sizes and options for the device to choose from
    hardware: str | None = None  # the name of the device that chose, until its siblings have agreed
    node: str | None = None  # the one of `hosts` that is to run it; the whole list until that is expanded
    accept: bool = False  # its sweep ends in a verdict on the machine
    size_name: str | None = None  # such as medium
    label: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    parts: list[dict[str, Any]] = field(default_factory=list)  # of a model's passes: see config/llm.py
    number: int = 0  # of its point in the sweep, which is Hydra's job.num
    directory: str | None = None  # Hydra's folder for the job, within the sweep's, if anything uses it
    chdir: bool = False  # its workers run there
    logging: dict[str, Any] | None = None  # see core/job_logging.py
    trouble: str | None = None  # why it cannot even be resolved
    skip: str | None = None  # why its workload would not have it run
    side: str | None = None  # "a" or "b" under `tensorbench ab`
    pair: int | None = None  # which comparison of that command it belongs to
    against: dict[str, Any] | None = None  # the job of a side A whose output this one's is to agree with
    revision: dict[str, Any] | None = None  # under `ab --base`: see worker/revision.py

    @property
    def key(self) -> str:
        return result_key(self.task, self.side, self.pair, self.node)

    @property
    def why_it_cannot_take_turns(self) -> str | None:
        """Why it cannot take turns with a rival."""
        kind = "a stress test" if self.declared.iterations else "run by several processes"
        reasons = {
            f"workload={self.task.workload} is {kind}": self.declared.processes,
            "measure.duration is one unbroken round": self.measure.duration,
            "device.together=true runs its tasks at one moment": self.task.together,
            "hosts= is for other machines": self.node,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "task": self.task.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Job:
        parts = {"task": Task, "measure": Measure, "declared": Declaration}
        nested: dict[str, Any] = {name: from_fields(part, data[name]) for name, part in parts.items()}
        return from_fields(cls, {**data, **nested, "files": tuple(data.get("files", ()))})


def result_key(task: Task, side: str | None, pair: int | None, node: str | None) -> str:
    """Names a result within its sweep. The id will not do for `ab`'s sides or several hosts, which may share a task."""
    return task.id + (f"-{pair}{side}" if side else "") + (f"-{node}" if node else "")
