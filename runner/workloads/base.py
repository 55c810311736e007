"""What every workload is: a frozen dataclass whose fields are its options."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from runner.backends.base import Backend
from runner.core.errors import UsageError
from runner.core.operation import Operation
from runner.core.task import Task


@dataclass(frozen=True)
class Footprint:
    host_bytes: int = 0
    device_bytes: int = 0
    staging_bytes: int = 0  # what passes through the host, to fill or check a device that has its own memory


@dataclass(frozen=True)
class BaseWorkload(ABC):
    size_unit: ClassVar[Literal["count", "elements", "bytes"]] = "count"  # the last two are amounts of data
    transfer: ClassVar[bool] = False
    headline: ClassVar[str] = "gflops"

    def validate(self, n: int) -> None:  # noqa: B027
        """Raises ValueError, with what to type instead, if the options and the size do not go together."""

    def check_definition(self, n: int) -> None:  # noqa: B027
        """Raises if the class itself has a mistake that would otherwise show only in a worker."""

    def resolved(self, n: int) -> BaseWorkload:
        """The same work in its one spelling, so that it has one task id."""
        return self

    def must_wait_each(self) -> bool:
        """Something happens between its iterations, so they cannot be queued in a batch."""
        return False

    def processes(self) -> int:
        """For a stress test, how many run it together, once. Zero for a workload that is measured in rounds."""
        return 0

    def files(self) -> list[str]:
        """The user's files that it runs."""
        return []

    def has_matmul(self, n: int) -> bool:
        return False

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        return Footprint()

    @abstractmethod
    def operation(self, task: Task, backend: Backend, setting: Setting) -> Operation:
        """Sets up, untimed."""

    def require_at_least(self, least: int, *options: str) -> None:
        for option in options:
            if isinstance(value := getattr(self, option), int) and value < least:
                raise UsageError(f"needs workload.{option} to be at least {least}, got {value}.")


@dataclass(frozen=True)
class Setting:
    """What a worker knows beyond its task."""

    code_dir: Path | None = None  # the sweep's copies of the user's files
    reference: str | None = None  # see Job.reference
    process: int = 0  # which of a stress test's processes this is
