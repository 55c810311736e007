"""PyTorch on the CPU, CUDA and ROCm (`cuda`), Intel (`xpu`), Ascend (`npu`) and Apple (`mps`)."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from runner.backends import raw
from runner.backends.base import Array, Backend, Count, Ops, Place, Step
from runner.backends.events import EventTimer
from runner.backends.streams import DeviceStream, SingleQueue, Stream, ThreadStream
from runner.errors import Unavailable
from runner.measurement.inputs import Values
from runner.task import Task


class TorchOps(Ops):
    def add(self, a: Array, b: Array, out: Array) -> Array:
        return torch.add(a, b, out=out)

    def multiply(self, a: Array, b: Array, out: Array) -> Array:
        return torch.mul(a, b, out=out)

    def matmul(self, x: Array, weight: Array, transposed: bool = False, out: Array = None) -> Array:
        return torch.matmul(x, weight.T if transposed else weight, out=out)

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        return F.linear(x, weight.T, bias)

    def attention(self, query: Array, key: Array, value: Array, heads: int) -> Array:
        q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def relu(self, x: Array) -> Array:
        return x.relu()

    def exp(self, x: Array) -> Array:
        return x.exp()


class _FlopCounter(TorchDispatchMode):
    """The formulas of FlopCounterMode without the mode itself, which takes two seconds to import the compiler."""

    def __init__(self) -> None:
        super().__init__()
        self.flops = self.other_elements = 0
        # torch has no formula for its fused attention on the CPU, though it is the same sum as on a GPU.
        aten = torch.ops.aten
        fused = {
            aten._scaled_dot_product_flash_attention_for_cpu: flop_registry[aten._scaled_dot_product_flash_attention]
        }
        self._formulas = {**fused, **flop_registry}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **(kwargs or {}))
        if formula := self._formulas.get(func._overloadpacket):
            named = {name: value for name, value in (kwargs or {}).items() if name != "out"}
            self.flops += formula(*args, **named, out_val=out)
        elif not func.is_view:
            self.other_elements += max((x.numel() for x in (*args, out) if isinstance(x, torch.Tensor)), default=0)
        return out


class TorchBackend(Backend):
    name = "torch"
    ops = TorchOps()
    accelerators = ("cuda", "xpu", "npu", "mps")

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.device, self.dtype = self._device(self.place), getattr(torch, task.dtype)
        self.single_queue = self.kind == "mps"
        self.can_pin = not self.on_cpu and not self.single_queue
        self._module = getattr(torch, self.kind)
        self._side_streams: list[Any] = []
        if "OMP_NUM_THREADS" not in task.env:
            torch.set_num_threads(task.threads)
        if self.can_pin:
            self._module.set_device(self.index)
        if task.dtype == "float64" and self.kind in ("mps", "npu"):  # Ascend would compute in float32 unasked
            raise Unavailable(f"torch has no float64 on {self.kind}. Use dtype=float32.")
        if self.kind == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = task.tf32
        elif self.kind == "xpu":
            torch.backends.mkldnn.allow_tf32 = task.tf32
        elif self.kind == "npu":
            self._module.matmul.allow_hf32 = self._module.conv.allow_hf32 = task.tf32

    @classmethod
    def preload(cls, task: Task) -> None:
        if task.mode == "compiled":
            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # a pool would start up beside the clock
            importlib.import_module("torch._dynamo")

    @classmethod
    def can_fork(cls, task: Task) -> bool:
        # torch_npu starts threads of its own, and importing the compiler may look at the GPU.
        return task.device_kind == "cpu" or (task.device_kind != "npu" and task.mode == "eager")

    @classmethod
    def versions(cls) -> dict[str, str]:
        toolkits = {name: getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu")}
        return {"torch": str(torch.__version__), **{name: str(each) for name, each in toolkits.items() if each}}

    @classmethod
    def count_devices(cls, kind: str) -> int:
        if kind == "npu":
            with contextlib.suppress(ImportError):
                importlib.import_module("torch_npu")
        module = getattr(torch, kind, None)
        return module.device_count() if module is not None and module.is_available() else 0

    @classmethod
    def remedy(cls, kind: str) -> str:
        return "Install CANN and torch_npu, or use device=cpu." if kind == "npu" else super().remedy(kind)

    def describe_device(self) -> dict[str, Any]:
        if self.kind == "mps":
            return {"name": "Apple GPU", "memory_bytes": self._module.recommended_max_memory()}
        names = {"name": "name", "memory_bytes": "total_memory", "driver": "driver_version"}
        found = {key: getattr(self._properties, name, None) for key, name in names.items()}
        return {key: value for key, value in found.items() if value}

    def device_uuid(self) -> str | None:
        uuid = getattr(self._properties, "uuid", None)
        return f"GPU-{uuid}" if uuid else None

    def free_bytes(self) -> int | None:
        if self.kind == "mps":
            return self._module.recommended_max_memory() - self._module.driver_allocated_memory()
        with contextlib.suppress(RuntimeError, AttributeError):  # some Intel GPUs cannot tell
            return self._module.mem_get_info(self.index)[0]
        return None

    def cache_bytes(self) -> int:
        return getattr(self._properties, "L2_cache_size", 0) or super().cache_bytes()

    def threads_used(self, has_matmul: bool) -> int | None:
        return torch.get_num_threads()

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def explain(self, error: Exception) -> str | None:
        if found := re.search(r"\"?(\w+)\"? not implemented for '\w+'", str(error)):
            return f"torch has no {self.task.dtype} {found[1]} on {self.kind}. Use dtype=float32."
        if "InvalidCxxCompiler" in f"{type(error).__name__} {error}":
            return "torch.compile finds no C++ compiler. Install g++, or use mode=eager."
        return None

    def array(self, values: Values, place: Place | None = None) -> Array:
        place, dtype = place or self.place, getattr(torch, values.dtype)
        array = torch.empty(values.shape, dtype=dtype, device=self._device(place), pin_memory=place.pinned)
        flat, tile = array.view(-1), torch.from_numpy(values.tile.view(np.uint8)).view(dtype).to(array.device)
        whole = values.count - values.count % len(tile)
        flat[:whole].view(-1, len(tile)).copy_(tile)
        flat[whole:].copy_(tile[: values.count - whole])
        self.wait(place.index)
        return array

    def is_array(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def to_numpy(self, array: Array, rows: np.ndarray | None = None) -> np.ndarray:
        array = array.detach()
        host = (array if rows is None else array[torch.from_numpy(rows).to(array.device)]).cpu()
        return (host.float() if host.dtype == torch.bfloat16 else host).numpy(force=True)

    def wait(self, index: int | None = None) -> None:
        if self.can_pin:
            self._module.synchronize(self.index if index is None else index)
        elif not self.on_cpu:
            self._module.synchronize()

    def compiled(self, step: Step) -> Step:
        def iteration(*arrays: Array) -> Any:
            return step(*arrays)

        return torch.compile(iteration, **self.task.compile)

    def forbid_compiling(self) -> None:
        torch.compiler.set_stance("fail_on_recompile")

    def settle(self) -> None:
        self.wait()
        if self.can_pin:
            self._module.reset_peak_memory_stats(self.index)

    def count(self, run: Callable[[], Any]) -> Count | None:
        # Compiled code bypasses the counter, and a user's function may compile on its own or not bear being watched.
        if self.task.mode == "compiled" or "torch._dynamo" in sys.modules:
            return super().count(run)
        with _FlopCounter() as counter:
            run()
        # It has formulas for matmuls, convolutions and attention only: a count of none says nothing.
        return Count(counter.flops, None, counter.flops + counter.other_elements) if counter.flops else None

    def device_time_s(self, run: Callable[[], Any], queue_s: float) -> float | None:
        if self.on_cpu:
            return None
        current = self._module.current_stream(self.index) if self._side_streams else None
        return self._event_timer.time_s(run, queue_s, current, self._side_streams)

    def peak_bytes(self) -> int | None:
        if self.kind == "mps":  # it keeps no peak; the inputs and the last output are still held
            return self._module.current_allocated_memory()
        return self._module.max_memory_allocated(self.index)

    def allocate(self, size_bytes: int, place: Place) -> Array:
        return torch.empty(size_bytes, dtype=torch.uint8, device=self._device(place), pin_memory=place.pinned)

    def share(self, name: str, memory: np.ndarray) -> Array:
        return torch.from_numpy(memory)

    def copy(self, destination: Array, source: Array) -> None:
        destination.copy_(source, non_blocking=True)

    def copy_to(self, place: Place, source: Array) -> Array:
        # Not Tensor.to: when it does not block, it pins a host destination whether that was asked for or not.
        return self.allocate(len(source), place).copy_(source, non_blocking=True)

    def copy_call(self, new: bool) -> str:
        return f"{'torch.empty and ' if new else ''}Tensor.copy_{'' if self.on_cpu else '(non_blocking=True)'}"

    def randomize(self, buffer: Array) -> None:
        whole = len(buffer) - len(buffer) % 8 if self.on_cpu else 0  # the CPU draws one number at a time, of any width
        if whole:
            buffer[:whole].view(torch.int64).random_(-(2**63), None)
        buffer[whole:].random_(0, 256)

    def stream(self, index: int) -> Stream:
        if self.on_cpu:  # a team of threads for each stream would fight over the cores
            return ThreadStream(partial(torch.set_num_threads, 1))
        if self.single_queue:
            return SingleQueue(self.wait)
        self._side_streams.append(native := self._module.Stream(device=index))
        return DeviceStream(native, self._module.stream)

    def raw_memory(self) -> raw.RawMemory:
        if self.on_cpu:
            return raw.HostMemory()
        if self.kind == "cuda":
            return raw.CudaMemory.loaded(bool(torch.version.hip), self.index)
        if self.kind == "npu":
            return raw.AscendMemory()
        raise Unavailable(f"workload.raw=true needs cpu, cuda or npu, not {self.kind}. Use workload.raw=false.")

    def _device(self, place: Place) -> Any:
        return torch.device("cpu") if self.on_cpu or place.is_host else torch.device(self.kind, place.index)

    @cached_property
    def _properties(self) -> Any:
        return self._module.get_device_properties(self.index) if self.can_pin else None

    @cached_property
    def _event_timer(self) -> EventTimer:
        if self.kind == "cuda":  # spinning touches no memory, so the caches stay as they are
            filler = partial(self._module._sleep, 10**6)
        else:
            square = torch.ones(2048, 2048, device=self.device)
            filler = partial(torch.matmul, square, square)
        return EventTimer(partial(self._module.Event, enable_timing=True), filler)
