"""What the harness needs of a framework. The defaults are those of a framework that has only a CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from runner.backends.autograd import Autograd
from runner.backends.group import Group, Rendezvous
from runner.backends.live import LiveArrays
from runner.backends.offloading import Offloader
from runner.backends.ops import Array, Ops, Step
from runner.backends.raw import RawMemory
from runner.backends.streams import Stream, ThreadStream
from runner.backends.traces import Trace
from runner.core.errors import Skip
from runner.core.inputs import Values
from runner.core.task import Task
from runner.host import machine

UNKNOWN_CACHE_BYTES = 2**27  # more than the last-level cache of most accelerators


@dataclass(frozen=True)
class Place:
    """Where an array lives: on the device of that index, or on the host."""

    index: int | None = None
    pinned: bool = False

    @property
    def is_host(self) -> bool:
        return self.index is None


@dataclass(frozen=True)
class Count:
    """A framework's own count of one iteration."""

    flops: int | None
    bytes: int | None
    all_flops: int  # with an estimate for the operations that its counter leaves out
    kernels: int | None = None  # how many it launched, for a framework that fuses


class Backend(ABC):
    """One framework on one device. Importing its module must touch no device: workers are forked afterwards."""

    name: ClassVar[str]
    ops: ClassVar[Ops]
    live: ClassVar[LiveArrays] = LiveArrays()
    autograd: ClassVar[type[Autograd] | None] = None
    accelerators: ClassVar[tuple[str, ...]] = ()  # the kinds that it can drive, best first
    single_queue = False  # all work on a device goes through one queue, so streams are not to be had
    can_pin = False
    compiles_eagerly = False  # it generates a kernel for each new operation, and keeps it
    counts_cpu_memory = False  # `peak_bytes` works on the CPU too

    device: Any = "cpu"  # the framework's own objects, as a user's function gets them
    dtype: Any

    def __init__(self, task: Task) -> None:
        self.task = task
        self.kind, self.index = task.device_kind, task.device_index
        self.on_cpu = self.kind == "cpu"
        self.place = Place(self.index)
        if self.kind not in ("cpu", *self.accelerators):
            kinds = ", ".join((*self.accelerators, "cpu"))
            raise Skip(f"{self.name} has no {self.kind} device. Use device={kinds}, or another framework.")
        if self.index >= (count := self.count_devices(self.kind)):
            if count:
                raise Skip(f"there is no {task.device}: {self.name} sees {count}. Use device.index below {count}.")
            raise Skip(f"{self.name} finds no {self.kind} device. {self.remedy(self.kind)}")

    # Before any device is opened.

    @classmethod  # noqa: B027
    def preload(cls, task: Task) -> None:
        """Does once, in the template, what every worker would otherwise repeat."""

    @classmethod
    def can_fork(cls, task: Task) -> bool:
        return True

    @classmethod
    @abstractmethod
    def versions(cls) -> dict[str, str]: ...

    # Devices.

    @classmethod
    def count_devices(cls, kind: str) -> int:
        return int(kind == "cpu")

    @classmethod
    def best_device(cls) -> str:
        return next((kind for kind in cls.accelerators if cls.count_devices(kind)), "cpu")

    @classmethod
    def remedy(cls, kind: str) -> str:
        return f"Check the driver and install a build of {cls.name} for {kind}, or use device=cpu."

    def describe_device(self) -> dict[str, Any]:
        """Its name, memory_bytes and driver, as far as they are known. The CPU is described with the machine."""
        return {}

    def device_uuid(self) -> str | None:
        """What NVML is to find it by."""
        return None

    def free_bytes(self) -> int | None:
        return None

    def cache_bytes(self) -> int:
        return machine.last_level_cache_bytes() if self.on_cpu else UNKNOWN_CACHE_BYTES

    @abstractmethod
    def threads_used(self, has_matmul: bool) -> int | None:
        """Read back from the framework; None where it does not say."""

    @abstractmethod
    def seed(self, seed: int) -> None: ...

    def explain(self, error: Exception) -> str | None:
        """If the error only says that the framework lacks this operation in this dtype: that, with the remedy."""
        return None

    # Arrays.

    @abstractmethod
    def array(self, values: Values, place: Place | None = None) -> Array:
        """New memory holding the values, on the task's device unless a place is given."""

    def is_array(self, value: Any) -> bool:
        return isinstance(value, self.live.kind)

    def to_numpy(self, array: Array, rows: np.ndarray | None = None) -> np.ndarray:
        """The array or some rows of it, bfloat16 as float32. It may share the array's memory."""
        return self.live.read(array) if rows is None else self.live.read(array)[rows]

    # Running.

    def wait(self, index: int | None = None) -> None:  # noqa: B027
        """Returns when the device, by default the task's, has finished all that was queued."""

    def eager(self, step: Step) -> Step:
        """The step, made to really execute each time that it is called."""
        return step

    def compiled(self, step: Step) -> Step:
        raise Skip(f"{self.name} has no compiler. Use mode=eager, or another framework.")

    def eight_bit_matmul(self, transposed: bool) -> Step:
        """`x @ weight` or `x @ weight.T` in the task's dtype, only if that is not widened first."""
        raise self.no_eight_bits()

    def no_eight_bits(self, remedy: str = "Use another framework, or a wider dtype.") -> Skip:
        return Skip(f"{self.name} has no true {self.task.dtype} matmul on this {self.kind} device. {remedy}")

    def forbid_compiling(self) -> None:  # noqa: B027
        """From here on a recompilation is an error, where the framework can be told so."""

    def store(self, result: Array, out: Array) -> Array:
        """Completes a step that was to write to `out`. Only a lazy framework has anything left to do."""
        return result

    def settle(self) -> None:
        """Finishes what setting up has left to do."""
        self.wait()

    def count(self, run: Callable[[], Any]) -> Count | None:
        """Calls `run` once, under the framework's counter if there is one."""
        run()
        return None

    def count_flops(self, run: Callable[[], Any]) -> int | None:
        """Of `run`, which is eager. None unless the framework's counter knows all its heavy operations."""
        return None

    def device_time_s(self, run: Callable[[], Any], queue_s: float) -> float | None:
        """Calls `run`, which takes about `queue_s` to return, and times it on the device.

        None if it cannot, and for work on several devices: one's events do not see the queue of another.
        """
        return None

    def peak_bytes(self) -> int | None:
        """The most device memory in use since `settle`."""
        return None

    def cpu_kernel_s(self, run: Callable[[], Any]) -> float | None:
        """Calls `run`, and gives how long its kernels ran, where a framework tells that from its own Python."""
        run()
        return None

    def tensor_bytes(self, run: Callable[[], Any]) -> int | None:
        """Calls `run`, and gives the most that tensors held meanwhile beyond what they did before, if that is known.

        It may leave `run` uncalled otherwise.
        """
        return None

    def trace(self, run: Callable[[], Any]) -> Trace | None:
        """Calls `run` under the framework's profiler, if it has one."""
        return None

    def release(self) -> None:  # noqa: B027
        """Gives back the memory that it keeps for reuse, since another task follows in this process."""

    def save_caches(self) -> bytes | None:
        """What the next round of this task need not work out again."""
        return None

    def load_caches(self, saved: bytes) -> None:  # noqa: B027
        pass

    # Modules.

    def place_module(self, module: Any, training: bool, wide: bool) -> int:
        """Moves it to the task's device and dtype, or on to float64, and gives its bytes.

        A forward pass turns gradients off.
        """
        raise Skip(f"{self.name} has no modules. Use framework=torch or paddle, or workload=kernel.")

    def place_array(self, array: Array) -> Array:
        """On the task's device, and in its dtype if it holds floats."""
        return array

    # Moving bytes. A buffer is a flat array of uint8.

    @abstractmethod
    def allocate(self, size_bytes: int, place: Place) -> Array:
        """A buffer that has not been written."""

    @abstractmethod
    def share(self, name: str, memory: np.ndarray) -> Array:
        """A buffer over the POSIX shared memory of that name, which is mapped as `memory`."""

    @abstractmethod
    def copy(self, destination: Array, source: Array) -> None:
        """Queues a copy into an existing buffer."""

    @abstractmethod
    def copy_to(self, place: Place, source: Array) -> Array:
        """Queues a copy into a new buffer, even within one place."""

    @abstractmethod
    def copy_call(self, new: bool) -> str:
        """The framework's name for `copy_to` (new) or `copy`."""

    def randomize(self, buffer: Array) -> None:
        """Queues the writing of random bytes by the device."""
        memory = self.to_numpy(buffer)
        memory[:] = np.frombuffer(self._random.bytes(memory.size), np.uint8)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(np.random.randint(2**31))  # follows NumPy's global seed, and is far quicker

    def stream(self, index: int) -> Stream:
        """A new queue on that device."""
        return ThreadStream()

    def offloader(self) -> Offloader | None:
        """Its own way to offload, if it has one beyond plain copies."""
        return None

    def raw_memory(self) -> RawMemory:
        raise Skip(f"workload.raw=true is not to be had on {self.name}. Use framework=torch, or workload.raw=false.")

    # Several processes.

    def group(self, rank: int, rendezvous: Rendezvous) -> Group:
        """Returns when all the ranks have met."""
        raise Skip(f"collectives run on torch.distributed, and not on {self.name}. Use framework=torch.")

    def is_lost_peer(self, error: BaseException) -> bool:
        """Whether the error is another rank's fault."""
        return False
