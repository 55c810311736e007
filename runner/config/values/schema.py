"""The typed config. conf/config.yaml explains each key; a workload's options are the fields of its class."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from runner.core.dtypes import DTYPES
from runner.core.task import Measure

# These hold for a whole sweep, so they cannot be swept or set by a suite's block.
SWEEP_KEYS = ("name", "output_dir", "tracking", "strict", "dry_run", "max_tasks")
# Text that is taken as typed: not split at commas, not read as a number.
LITERAL_KEYS = ("name", "output_dir", "tracking.uri", "tracking.experiment")
# Below these, any key may be set.
OPEN_KEYS = ("env", "expect", "framework.compile", "workload.args")
# These came after the first release. A key or group of the user's with such a name keeps its meaning, so
# conf/config.yaml does not set them, and they take any value that something refers to.
LATER_KEYS = ("label", "tags", "passes", "llm", "profile", "hosts", "accept")
# These have Hydra groups of the same names.
GROUPS = ("workload", "framework", "device")


@dataclass(frozen=True)
class FrameworkConfig:
    name: str
    _target_: str | None = None  # None leaves the choice to the machine
    rank: float | None = None
    python: str | None = None
    compile: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DeviceConfig:
    name: str
    kind: str
    index: int | Literal["all"] = 0
    together: bool = False


@dataclass(frozen=True)
class MeasureConfig(Measure):
    duration: str | None = None  # type: ignore[assignment]
    sync: Literal["batch", "each"] | None = None
    cache: Literal["hot", "cold"] = "hot"


@dataclass(frozen=True)
class Marks:
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class TrackingConfig:
    uri: str | None = None
    experiment: str | None = None
    enabled: bool = True


@dataclass(frozen=True)
class PointConfig:
    workload: dict[str, Any]
    framework: FrameworkConfig
    device: DeviceConfig
    size: Any = "medium"
    dtype: Literal[*DTYPES] = "float32"  # type: ignore[valid-type]
    tf32: bool = False
    threads: int | Literal["all"] | None = None
    mode: Literal["eager", "compiled"] = "eager"
    env: dict[str, str | None] = field(default_factory=dict)
    seed: int = 0
    measure: MeasureConfig = field(default_factory=MeasureConfig)
    roofline: bool = True
    expect: dict[str, Marks] = field(default_factory=dict)
    timeout: float = 300.0
    label: Any = None
    tags: Any = None
    passes: Literal["forward", "backward", "both", "train"] = "forward"
    llm: Any = None
    profile: bool = False
    hosts: Any = None
    accept: bool = False


@dataclass(frozen=True)
class SweepConfig:
    name: str | None = None
    output_dir: str = "outputs"
    tracking: TrackingConfig = field(default_factory=TrackingConfig)
    strict: bool = False
    dry_run: bool = False
    max_tasks: int = 10000


def is_under(key: str, roots: tuple[str, ...]) -> bool:
    return any(key == root or key.startswith(f"{root}.") for root in roots)
