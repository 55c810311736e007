"""Runs tinygrad on the CPU, NVIDIA and AMD (`cuda`), Apple (`mps`) and OpenCL."""

from __future__ import annotations

import contextlib
import mmap
import os
import pickle
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np
from tinygrad import Device, GlobalCounters, Tensor, TinyJit, dtypes, helpers

from runner.backends.base import Array, Backend, Count, Place, Step
from runner.backends.compilation import Compilation
from runner.backends.streams import SingleQueue, Stream
from runner.backends.tinygrad import devices, private
from runner.backends.tinygrad.arrays import TinygradArrays, tinygrad_dtype
from runner.backends.tinygrad.autograd import TinygradAutograd
from runner.backends.tinygrad.ops import TinygradOps
from runner.backends.tinygrad.profile import timed_kernels
from runner.backends.traces import Event, Trace
from runner.core.dtypes import DTYPES
from runner.core.errors import Skip
from runner.core.inputs import Values
from runner.core.task import Task
from runner.host import machine
from runner.host.clang import clangs

# A transfer to the device that a tensor is on does nothing, so the host is a separate CPU device.
HOST = "CPU:999"


def _total_s(events: list[Event]) -> float:
    return sum(event["dur"] for event in events) / 1e6


def _open_cpu() -> None:
    """Opens the CPU devices and runs a first kernel, which takes a second that every worker would otherwise spend.

    tinygrad's CPU buffers are shared mappings, which all forked workers would write to. So the few buffers that are
    made here are mapped privately.
    """
    shared, mmap.MAP_SHARED = mmap.MAP_SHARED, mmap.MAP_PRIVATE  # type: ignore[misc]
    try:
        for device in ("CPU", HOST):
            x = Tensor.empty(8, 8, device=device)
            (x @ x + x).realize()
            Device[device].synchronize()
    finally:
        mmap.MAP_SHARED = shared  # type: ignore[misc]


class TinygradBackend(Backend):
    """Implements `Backend`, where the methods are documented, for tinygrad on one device."""

    name = "tinygrad"
    ops, live, autograd = TinygradOps(), TinygradArrays(), TinygradAutograd
    accelerators = ("cuda", "mps", "opencl")
    single_queue = compiles_eagerly = True
    _preloaded = 0  # The template process generated this many kernels, which every worker inherits.
    counts_cpu_memory = True
    _has_cpu = False  # A clang can compile tinygrad's CPU kernels. The host side of a transfer needs that too.

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._runtime = str(devices.runtime_for(self.kind))
        self.device, self.dtype = self._device(self.place), tinygrad_dtype(task.dtype)
        if self._runtime != helpers.DEV.device:
            helpers.DEV.value = self._runtime
        helpers.ALLOW_TF32.value = int(task.tf32)
        self._opened = Device[self.device]
        self._jits: list[Step] = []
        if self.dtype not in self._opened.renderer.supported_dtypes():
            raise Skip(f"tinygrad has no {task.dtype} on this {self.kind} device. Use dtype=float32.")

    @classmethod
    def preload(cls, task: Task) -> None:
        if not helpers.BEAM and "PARALLEL" not in os.environ:
            helpers.PARALLEL.value = 0  # The pool of compilers takes longer to start than our kernels take to compile.
        for clang in clangs():
            os.environ["CC"] = clang
            helpers.getenv.cache_clear()
            try:
                _open_cpu()
            except Exception as error:
                print(f"{clang} cannot compile tinygrad's kernels: {error}")
            else:
                cls._has_cpu = True
                break
        cls._preloaded = len(private.PROGRAMS)
        private.close_disk_cache()  # An SQLite connection must not be carried across a fork.

    @classmethod
    def can_fork(cls, task: Task) -> bool:
        # A shared buffer that was left behind would be listed as a mapping of /dev/zero.
        return "/dev/zero" not in machine.read(machine.PROC / "self/maps")

    @classmethod
    def versions(cls) -> dict[str, str]:
        try:
            return {"tinygrad": metadata.version("tinygrad")}
        except metadata.PackageNotFoundError:  # tinygrad may be a checkout on PYTHONPATH.
            return {"tinygrad": "unknown"}

    @classmethod
    def count_devices(cls, kind: str) -> int:
        if kind == "cpu":
            return int(cls._has_cpu)
        return 0 if (runtime := devices.runtime_for(kind)) is None else Device[runtime].count()

    @classmethod
    def best_device(cls) -> str:
        best = super().best_device()
        on_gpu = best != "opencl" or devices.opencl_info(Device["CL"], "CL_DEVICE_TYPE") & 4  # 4 is the GPU bit.
        return best if on_gpu else "cpu"

    @classmethod
    def remedy(cls, kind: str) -> str:
        if kind == "cpu":
            return "It compiles its kernels with clang: install one that works, or pip install ziglang."
        if kind == "opencl":
            return "Install an OpenCL loader and driver (ocl-icd-libopencl1 and pocl-opencl-icd), or use device=cpu."
        return "Install the driver, or use device=cpu."

    def describe_device(self) -> dict[str, Any]:
        return {} if self.on_cpu else devices.describe(self._runtime, self._opened)

    def device_uuid(self) -> str | None:
        return devices.uuid(self._runtime, self._opened)

    def cache_bytes(self) -> int:
        reported = devices.opencl_info(self._opened, "CL_DEVICE_GLOBAL_MEM_CACHE_SIZE") if self.kind == "opencl" else 0
        return reported or super().cache_bytes()

    def seed(self, seed: int) -> None:
        Tensor.manual_seed(seed)

    def explain(self, error: Exception) -> str | None:
        has_no_work = self.task.passes == "backward" and "didn't JIT anything" in str(error)
        return "its backward pass has no work to compile. Use mode=eager." if has_no_work else None

    def array(self, values: Values, place: Place | None = None) -> Array:
        device = self._device(place or self.place)
        array = Tensor.empty(*values.shape, dtype=tinygrad_dtype(values.dtype), device=device)
        buffer = private.allocated(array)
        if array.device.startswith("CPU"):
            values.fill(np.frombuffer(buffer.as_memoryview(force_zero_copy=True), np.uint8))
        else:
            private.upload(buffer, values.stored().reshape(-1).view(np.uint8).data)
            Device[array.device].synchronize()
        return array

    def to_numpy(self, array: Array, rows: np.ndarray | None = None) -> np.ndarray:
        self.wait()
        if not str(array.device).startswith(("CPU", "DISK")):  # Freeing cached buffers makes room for the host's copy.
            self.release()
        if array.dtype == dtypes.uint8 and array.ndim == 1 and private.is_whole_buffer(array):
            return np.frombuffer(private.allocated(array).as_memoryview(allow_zero_copy=True), np.uint8)
        return super().to_numpy(array, rows)

    def wait(self, index: int | None = None) -> None:
        (self._opened if index is None else Device[self._device(Place(index))]).synchronize()

    def compiled(self, step: Step) -> Step:
        self._jits.append(jit := TinyJit(self.eager(step), **self.task.compile))
        return jit

    def compilation(self) -> Compilation | None:
        if not helpers.JIT:
            return Compilation(0, cause="JIT=0 switches TinyJit off", remedy="Unset JIT.")
        return Compilation(sum(map(private.has_captured, self._jits))) if self._jits else None

    def eight_bit_matmul(self, transposed: bool) -> Step:
        if not private.has_tensor_cores(self._opened, self.dtype):
            raise self.no_eight_bits()
        sum_dtype = tinygrad_dtype(str(DTYPES[self.task.dtype].summed_in))
        return lambda x, weight: x.matmul(weight.T if transposed else weight, dtype=sum_dtype)

    def store(self, result: Array, out: Array) -> Array:
        return out.assign(result)

    def settle(self) -> None:
        # If the tensors from a user's set-up stayed lazy, they would be computed again inside every iteration.
        if tensors := private.live_tensors():
            Tensor.realize(*tensors)
        self.wait()

    def count(self, run: Callable[[], Any]) -> Count | None:
        GlobalCounters.reset()
        run()
        flops = int(GlobalCounters.global_ops)
        return Count(flops, int(GlobalCounters.global_mem), flops, GlobalCounters.kernel_count)

    def device_time_s(self, run: Callable[[], Any], queue_s: float) -> float | None:
        if self.on_cpu:
            return None
        return _total_s(self._device_timed(timed_kernels(run))) or None

    def cpu_kernel_s(self, run: Callable[[], Any]) -> float | None:
        return _total_s(timed_kernels(run)) if self.on_cpu else super().cpu_kernel_s(run)

    def trace(self, run: Callable[[], Any]) -> Trace | None:
        events = timed_kernels(run)
        return Trace(events, events, [] if self.on_cpu else self._device_timed(events))

    def _device_timed(self, events: list[Event]) -> list[Event]:
        """Returns the events if the device's clock timed them all, and otherwise an empty list.

        The host's clock times a transfer ("copy 4 MB, NV <- CPU"), and a graph ("batched") under tinygrad's own
        drivers.
        """
        names = " ".join(event["name"] for event in events)
        return [] if " <- " in names or ("batched " in names and self._runtime in devices.OWN_DRIVERS) else events

    def tensor_bytes(self, run: Callable[[], Any]) -> int | None:
        # In compiled mode TinyJit allocated its memory while capturing, so an iteration would show none.
        return private.peak_allocated_bytes(run, self.device) if self.task.mode == "eager" else None

    def release(self) -> None:
        for device in (HOST, self.device) if self._has_cpu else (self.device,):
            Device[device].synchronize()
            Device[device].allocator.free_cache()

    def peak_bytes(self) -> int | None:
        # Freed buffers are kept for reuse, so together with the live ones they are the most that was needed.
        return GlobalCounters.mem_used_per_device[self.device] + private.kept_bytes(self._opened)

    def save_caches(self) -> bytes | None:
        # A fresh process would spend seconds generating the kernels again.
        with contextlib.suppress(Exception):
            return pickle.dumps(dict(list(private.PROGRAMS.items())[self._preloaded :]))
        return None

    def load_caches(self, saved: bytes) -> None:
        private.PROGRAMS.update(pickle.loads(saved))

    def allocate(self, size_bytes: int, place: Place) -> Array:
        return Tensor.empty(size_bytes, dtype=dtypes.uint8, device=self._device(place))

    def share(self, name: str, memory: np.ndarray) -> Array:
        buffer = Tensor.empty(memory.size, dtype=dtypes.uint8, device=f"disk:shm:{name}")
        private.allocated(buffer)  # This maps the memory now, while its name still exists.
        return buffer

    def copy(self, destination: Array, source: Array) -> None:
        destination.assign(source.to(destination.device)).realize()

    def copy_to(self, place: Place, source: Array) -> Array:
        device = self._device(place)
        return (source.clone() if source.device == device else source.to(device)).realize()

    def copy_call(self, new: bool) -> str:
        return "Tensor.to or Tensor.clone" if new else "Tensor.assign"

    def randomize(self, buffer: Array) -> None:
        words = Tensor.rand((len(buffer) + 1) // 2, dtype=dtypes.float32, device=buffer.device)
        buffer.assign((words * 65536).cast(dtypes.uint16).bitcast(dtypes.uint8)[: len(buffer)]).realize()

    def stream(self, index: int) -> Stream:
        return SingleQueue(Device[self._device(Place(index))].synchronize)

    def _device(self, place: Place) -> str:
        """Returns tinygrad's name for the device at a place."""
        if place.is_host and not self._has_cpu:
            raise Skip(f"tinygrad's host is its CPU device, which does not work. {self.remedy('cpu')}")
        return HOST if place.is_host else Device.canonicalize(f"{self._runtime}:{place.index}")
