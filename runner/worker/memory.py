"""Will a task fit, and how much memory did it take?"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator

from runner.core.errors import NoRoom
from runner.core.units import byte_size
from runner.host import machine
from runner.workloads.base import Footprint

_STATUS = machine.PROC / "self/status"
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)


def require_room(need: Footprint, device: str, device_free_bytes: int | None) -> None:
    if device == "cpu":
        demands = [(need.host_bytes + need.device_bytes, machine.available_memory_bytes(), "memory")]
    else:
        demands = [(need.host_bytes + need.staging_bytes, machine.available_memory_bytes(), "host memory")]
        if device_free_bytes is not None:
            demands.append((need.device_bytes, device_free_bytes, f"memory on {device}"))
    for needed, available, what in demands:
        if needed > available:
            raise NoRoom(
                f"needs {byte_size(needed)} of {what}, and {byte_size(available)} is available. Use a smaller size."
            )


class Peak:
    """The most memory that a framework counts as in use, beyond what was when this was made."""

    def __init__(self, count: Callable[[], int | None]) -> None:
        self._count = count
        self._baseline = count() or 0

    def restart(self) -> None:
        """Forgets the peak so far, which was that of setting up."""

    def excluding(self) -> contextlib.AbstractContextManager[None]:
        """What stays allocated by the block is not the workload's: a compiler's memory, for one."""
        return contextlib.nullcontext()

    def peak_bytes(self) -> int | None:
        return None if (counted := self._count()) is None else max(0, counted - self._baseline)


class HostPeak(Peak):
    """The most resident memory that the process has added since this was made, less the code that it paged in."""

    def __init__(self) -> None:
        self._baseline = self._held()
        self._works = False

    def restart(self) -> None:
        _malloc_trim(0)
        with contextlib.suppress(OSError):
            (machine.PROC / "self/clear_refs").write_text("5")
            self._works = True

    @contextlib.contextmanager
    def excluding(self) -> Iterator[None]:
        before = self._held()
        yield
        self._baseline += self._held() - before

    def peak_bytes(self) -> int | None:
        status = machine.kib_fields(_STATUS)
        if not self._works or "RssFile" not in status:
            return None
        return max(0, status["VmHWM"] - status["RssFile"] - self._baseline)

    @staticmethod
    def _held() -> int:
        _malloc_trim(0)
        status = machine.kib_fields(_STATUS)
        return status.get("RssAnon", 0) + status.get("RssShmem", 0)
