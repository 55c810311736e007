"""What every workload is: a frozen dataclass whose fields are its options."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

from runner.backends.base import Backend
from runner.backends.group import Rendezvous
from runner.core.errors import Skip, UsageError
from runner.core.loading import UserCode
from runner.core.operation import Operation
from runner.core.task import Declaration, Task


def option(default: Any, *, setting: bool = False, sized: bool = False, added: bool = False) -> Any:
    """A field of a workload. A `setting` changes how the work is done, so rows that differ in it are ranked. A `sized`
    one is the size unless given. One that was `added` later is left out of the task, and its id, at its default."""
    return field(default=default, metadata={"setting": setting, "sized": sized, "added": added})


@dataclass(frozen=True)
class Footprint:
    host_bytes: int = 0
    device_bytes: int = 0
    staging_bytes: int = 0  # what passes through the host, to fill or check a device that has its own memory


@dataclass(frozen=True)
class BaseWorkload(ABC):
    size_unit: ClassVar[Literal["count", "elements", "bytes"]] = "count"
    transfer: ClassVar[bool] = False
    headline: ClassVar[str] = "gflops"
    known_passes: ClassVar[tuple[str, ...]] = ("forward",)
    renews_forward: ClassVar[bool] = False  # before each backward pass, which therefore cannot be queued in a batch

    implies: ClassVar[
        dict[tuple[str, str], dict[str, str]]
    ] = {}  # an option's value sets others, unless they are given

    @classmethod
    def is_complete(cls, options: dict[str, Any]) -> bool:
        """Whether it can run with no more than these. glob() leaves out one that cannot."""
        return True

    def declaration(self) -> Declaration:
        def marked(mark: str) -> dict[str, Any]:
            return {each.name: each.default for each in fields(self) if each.metadata.get(mark)}

        omitted = {name: default for name, default in marked("added").items() if getattr(self, name) == default}
        chosen = [each.name for each in fields(self) if getattr(self, each.name) not in (each.default, None)]
        kinds = {"settings": [*marked("setting")], "sized": [*marked("sized")], "chosen": chosen}
        return Declaration(self.size_unit, self.headline, self.transfer, omitted=omitted, **kinds)  # type: ignore[arg-type]

    def validate(self, n: int) -> None:  # noqa: B027
        """Raises ValueError, with what to type instead, if the options and the size do not go together."""

    def check_definition(self, n: int) -> None:  # noqa: B027
        """Raises if the class itself has a mistake that would otherwise show only in a worker."""

    def resolved(self, n: int) -> BaseWorkload:
        """The same work in its one spelling, so that it has one task id."""
        return self

    def expanded_points(self, n: int) -> list[tuple[BaseWorkload, int]]:
        """The tasks that it stands for, each with its size."""
        return [(self, n)]

    def for_devices(self, index: int, count: int | None) -> list[tuple[int, dict[str, Any]]]:
        """If it `counts_devices`: its tasks, each as a device's index and the options to change. A CPU has no count."""
        return [(index, {})]

    def must_wait_each(self) -> bool:
        """Something happens between its iterations, so they cannot be queued in a batch."""
        return False

    def require_support(self, task: Task) -> None:
        """Raises Skip for what a sweep over several workloads may well ask of it."""
        if task.mode == "compiled" and self.transfer:
            raise Skip(f"{task.workload} has nothing to compile. Use mode=eager.")
        if task.passes not in self.known_passes:
            others = "workload=module" if task.passes == "train" else "a computation, kernel or module"
            raise Skip(f"{task.workload} has no passes={task.passes}. Use passes={self.known_passes[-1]}, or {others}.")

    def files(self) -> list[str]:
        """The user's files that it runs."""
        return []

    def has_matmul(self, n: int) -> bool:
        return False

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        return Footprint()

    @abstractmethod
    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        """Sets up, untimed."""

    def require_at_least(self, least: int, *options: str) -> None:
        for name in options:
            if isinstance(value := getattr(self, name), int) and value < least:
                raise UsageError(f"needs workload.{name} to be at least {least}, got {value}.")


@dataclass(frozen=True)
class Context:
    """What a worker knows beyond its task."""

    code: UserCode = field(default_factory=UserCode)
    rank: int = 0  # which of the processes that run in step this is
    rendezvous: Rendezvous | None = None
