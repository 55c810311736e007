"""PaddlePaddle on the CPU, CUDA and ROCm (`cuda`), Kunlun (`xpu`), and Ascend and Apple through its plug-ins."""

from __future__ import annotations

import contextlib
import ctypes
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.incubate.tensor import manipulation

from runner.backends.base import Array, Backend, Ops, Place, Step, pool_threads
from runner.backends.events import EventTimer
from runner.backends.offloading import Offloader
from runner.backends.streams import DeviceStream, SingleQueue, Stream
from runner.measurement.inputs import Values
from runner.task import Task


class PaddleOps(Ops):
    def add(self, a: Array, b: Array, out: Array) -> Array:
        return paddle.add(a, b, out=out)

    def multiply(self, a: Array, b: Array, out: Array) -> Array:
        return paddle.multiply(a, b, out=out)

    def matmul(self, x: Array, weight: Array, transposed: bool = False, out: Array = None) -> Array:
        return paddle.matmul(x, weight, transpose_y=transposed, out=out)

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        return F.linear(x, weight, bias)

    def attention(self, query: Array, key: Array, value: Array, heads: int) -> Array:
        q, k, v = (x.reshape([0, 0, heads, -1]) for x in (query, key, value))
        return F.scaled_dot_product_attention(q, k, v, training=False).reshape([0, 0, -1])

    def softmax(self, x: Array) -> Array:
        return F.softmax(x, axis=-1)

    def relu(self, x: Array) -> Array:
        return F.relu(x)

    def exp(self, x: Array) -> Array:
        return paddle.exp(x)


class AsyncLoader(Offloader):
    """Paddle's own offloading. It allocates the destination of each copy, from its pools."""

    has_device_time = False  # the loader keeps its stream to itself

    def __init__(self, kind: str) -> None:
        self._loader = manipulation.create_xpu_async_load() if kind == "xpu" else manipulation.create_async_load()
        self.mechanism = f"async_offload and async_reload with the {'XPU' if kind == 'xpu' else 'CUDA'} loader"
        if kind == "xpu" and hasattr(manipulation, "_NoopAsyncTask"):
            self.synchronous = "this version of paddle copies through NumPy on xpu"
        self._task: Any = None

    def offload(self, source: Array) -> Array:
        parked, self._task = manipulation.async_offload(source, self._loader)
        return parked

    def reload(self, parked: Array) -> Array:
        reloaded, self._task = manipulation.async_reload(parked, self._loader)
        return reloaded

    def wait(self) -> None:
        if self._task is not None:
            self._task.cpu_wait()


class PaddleBackend(Backend):
    name = "paddle"
    ops = PaddleOps()
    accelerators = ("cuda", "xpu", "npu", "mps")

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.device = paddle.set_device("cpu" if self.on_cpu else f"{self.kind.replace('cuda', 'gpu')}:{self.index}")
        self.dtype = getattr(paddle, task.dtype)
        self.can_pin = self.kind == "cuda"
        self.single_queue = self.kind == "mps"
        self._side_streams: list[Any] = []
        if "OMP_NUM_THREADS" not in task.env:
            paddle.base.core.set_num_threads(task.threads)
        if self.kind == "cuda":
            paddle.base.core.set_cublas_switch(task.tf32)
            paddle.base.core.set_cudnn_switch(task.tf32)

    @classmethod
    def preload(cls, task: Task) -> None:
        paddle.disable_signal_handler()  # it would bury a crashing workload's last words under its own report

    @classmethod
    def can_fork(cls, task: Task) -> bool:
        # A build for an accelerator starts its driver on import, and a driver does not survive a fork.
        built_for = paddle.is_compiled_with_cuda() or paddle.is_compiled_with_rocm() or paddle.is_compiled_with_xpu()
        return not built_for and not paddle.device.get_all_custom_device_type()

    @classmethod
    def versions(cls) -> dict[str, str]:
        toolkit = {"cuda": str(paddle.version.cuda())} if paddle.is_compiled_with_cuda() else {}
        return {"paddle": paddle.__version__, **toolkit}

    @classmethod
    def count_devices(cls, kind: str) -> int:
        if kind == "cuda":
            return paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0
        if kind == "xpu":
            return paddle.device.xpu.device_count() if paddle.is_compiled_with_xpu() else 0
        plugged_in = paddle.device.get_available_custom_device() or []
        return 1 if kind == "cpu" else sum(name.partition(":")[0] == kind for name in plugged_in)

    def describe_device(self) -> dict[str, Any]:
        if self.on_cpu:
            return {}
        with contextlib.suppress(Exception):  # not every plug-in has properties
            properties = paddle.device.get_device_properties(self.device)
            return {"name": properties.name, "memory_bytes": properties.total_memory}
        return {"name": str(self.device)}

    def free_bytes(self) -> int | None:
        return self.describe_device().get("memory_bytes")

    def threads_used(self, has_matmul: bool) -> int | None:
        # Only its BLAS is threaded on a CPU: MKL under Intel's OpenMP on x86, OpenBLAS elsewhere.
        return (pool_threads("openmp", "libiomp") or pool_threads("blas")) if has_matmul else 1

    def seed(self, seed: int) -> None:
        paddle.seed(seed)

    def explain(self, error: Exception) -> str | None:
        if found := re.search(r"of kernel `(\w+)` is not registered", str(error)):
            remedy = "Use dtype=float32, or a GPU." if self.on_cpu else "Use dtype=float32."
            return f"paddle has no {self.task.dtype} {found[1]} on {self.kind}. {remedy}"
        return None

    def array(self, values: Values, place: Place | None = None) -> Array:
        if not self.on_cpu:  # it takes uint16 for the bits of bfloat16
            return paddle.to_tensor(values.stored(), place=self._place(place or self.place))
        array = paddle.empty(values.shape, dtype=values.dtype)
        values.fill(_memory(array))
        return array

    def is_array(self, value: Any) -> bool:
        return isinstance(value, paddle.Tensor)

    def to_numpy(self, array: Array, rows: np.ndarray | None = None) -> np.ndarray:
        if array.dtype == paddle.uint8 and array.ndim == 1 and array.place.is_cpu_place() and array.is_contiguous():
            return _memory(array)
        host = (array.astype("float32") if array.dtype == paddle.bfloat16 else array).numpy()
        return host if rows is None else host[rows]

    def wait(self, index: int | None = None) -> None:
        if not self.on_cpu:  # where it raises
            paddle.device.synchronize(self.device if index is None else self._place(Place(index)))

    def compiled(self, step: Step) -> Step:
        def iteration(*arrays: Array) -> Any:  # it takes no lambda or partial
            return step(*arrays)

        return paddle.jit.to_static(iteration, **self.task.compile)

    def settle(self) -> None:
        self.wait()
        if self.kind == "cuda":
            paddle.device.cuda.reset_max_memory_allocated(self.index)

    def device_time_s(self, run: Callable[[], Any], queue_s: float) -> float | None:
        if self.kind != "cuda":  # its events on other devices do not keep time
            return None
        return self._event_timer.time_s(run, queue_s, paddle.device.current_stream(self.device), self._side_streams)

    def peak_bytes(self) -> int | None:
        return paddle.device.cuda.max_memory_allocated(self.index) if self.kind == "cuda" else None

    def allocate(self, size_bytes: int, place: Place) -> Array:
        assert place == self.place
        return paddle.empty([size_bytes], dtype="uint8")

    def share(self, name: str, memory: np.ndarray) -> Array:
        return paddle.base.core.eager.Tensor(value=memory, place=paddle.CPUPlace(), zero_copy=True)

    def copy(self, destination: Array, source: Array) -> None:
        destination.copy_(source, False)

    def copy_to(self, place: Place, source: Array) -> Array:
        return source._copy_to(self._place(place), False)  # `to` and `cpu` return the same memory when they can

    def copy_call(self, new: bool) -> str:
        return "Tensor._copy_to" if new else "Tensor.copy_"

    def randomize(self, buffer: Array) -> None:
        if self.on_cpu:
            super().randomize(buffer)
        else:
            buffer.copy_(paddle.randint(0, 256, buffer.shape, dtype="int32").astype("uint8"), False)

    def stream(self, index: int) -> Stream:
        if self.on_cpu:
            return super().stream(index)
        if self.single_queue:
            return SingleQueue(self.wait)
        self._side_streams.append(native := paddle.device.Stream(self._place(Place(index))))
        return DeviceStream(native, paddle.device.stream_guard)

    def offloader(self, size_bytes: int) -> Offloader:
        return AsyncLoader(self.kind) if self.kind in ("cuda", "xpu") else super().offloader(size_bytes)

    def _place(self, place: Place) -> Any:
        if self.on_cpu or place.is_host:
            return paddle.CUDAPinnedPlace() if place.pinned else paddle.CPUPlace()
        if self.kind in ("cuda", "xpu"):
            return (paddle.CUDAPlace if self.kind == "cuda" else paddle.XPUPlace)(place.index)
        return paddle.CustomPlace(self.kind, place.index)

    @cached_property
    def _event_timer(self) -> EventTimer:
        square = paddle.ones([2048, 2048])
        return EventTimer(
            partial(paddle.device.Event, self.device, enable_timing=True), partial(paddle.matmul, square, square)
        )


def _memory(array: Array) -> np.ndarray:
    """The bytes of a tensor on the CPU, in place; `numpy()` would copy them."""
    memory = (ctypes.c_uint8 * (int(array.size) * array.element_size())).from_address(array.data_ptr())
    memory.owner = array  # type: ignore[attr-defined]
    return np.frombuffer(memory, np.uint8)
