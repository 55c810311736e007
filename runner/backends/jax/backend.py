"""JAX on the CPU, and on NVIDIA and AMD (`cuda`)."""

from __future__ import annotations

import contextlib
import gzip
import os
import warnings
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax.sharding import SingleDeviceSharding

from runner.backends import drivers
from runner.backends.base import Array, Backend, Place, Step
from runner.backends.jax.arrays import BARRIER, JaxArrays, waiter_for
from runner.backends.jax.buffers import Buffer
from runner.backends.jax.ops import JaxAutograd, JaxOps
from runner.backends.streams import SingleQueue, Stream
from runner.backends.traces import Event, Trace, scratch
from runner.core.dtypes import DTYPES, array_dtype
from runner.core.errors import UsageError
from runner.core.inputs import Values
from runner.core.task import Task


class JaxBackend(Backend):
    name = "jax"
    ops, live, autograd = JaxOps(), JaxArrays(), JaxAutograd
    accelerators = ("cuda",)
    single_queue = compiles_eagerly = True

    def __init__(self, task: Task) -> None:
        if task.device_kind == "cpu":
            jax.config.update("jax_platforms", "cpu")  # or it would open every GPU
        os.environ["PJRT_NPROC"] = task.env.get("PJRT_NPROC", str(task.threads))
        super().__init__(task)
        self._devices = jax.devices("cpu" if self.on_cpu else "gpu")
        self.device, self.dtype, self.can_pin = (
            self._devices[self.index],
            jnp.dtype(array_dtype(task.dtype)),
            not self.on_cpu,
        )
        jax.config.update("jax_default_device", self.device)
        if task.dtype == "float64":  # it would otherwise compute in float32
            jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_explicit_x64_dtypes", "allow")  # for a reference's run in float64
        if task.dtype == "float32" and not self.on_cpu:
            jax.config.update("jax_default_matmul_precision", "tensorfloat32" if task.tf32 else "highest")
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._earlier_peak = (self.device.memory_stats() or {}).get("peak_bytes_in_use")

    @classmethod
    def preload(cls, task: Task) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # 75% of a GPU, which `ab` shares
        warnings.filterwarnings("ignore", r"os\.fork\(\) was called")  # it starts no thread before it opens a device

    @classmethod
    def versions(cls) -> dict[str, str]:
        return {"jax": jax.__version__, "jaxlib": jaxlib.__version__}

    @classmethod
    def count_devices(cls, kind: str) -> int:
        with contextlib.suppress(RuntimeError):
            return 1 if kind == "cpu" else len(jax.devices("gpu"))
        return 0

    @classmethod
    def remedy(cls, kind: str) -> str:
        return "Check the driver and install its plug-in (pip install 'jax[cuda13]'), or use device=cpu."

    def describe_device(self) -> dict[str, Any]:
        return {} if self.on_cpu else {"name": self.device.device_kind}

    def device_uuid(self) -> str | None:
        return drivers.AMD_UUID if self._is_amd else drivers.cuda_uuid(self.device.local_hardware_id)

    def free_bytes(self) -> int | None:
        return (self.device.memory_stats() or {}).get("bytes_limit")

    def peak_bytes(self) -> int | None:
        peak = (self.device.memory_stats() or {}).get("peak_bytes_in_use")
        return None if peak is None or self._earlier_peak else peak  # it cannot be reset after another task

    def trace(self, run: Callable[[], Any]) -> Trace | None:
        (options := jax.profiler.ProfileOptions()).python_tracer_level = 0
        with scratch() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                run()
            text = gzip.decompress(next(folder.rglob("*.trace.json.gz")).read_bytes())

        def is_theirs(event: Event) -> bool:
            return event.get("args", {}).get("hlo_module") != BARRIER

        trace = Trace.of(text, lambda event: "hlo_op" in event.get("args", ()) and is_theirs(event), is_theirs)
        names = {
            (each["pid"], each.get("tid")): each["args"]["name"]
            for each in trace.events
            if each.get("name") == "thread_name"
        }
        streams = {lane for lane, name in names.items() if name.startswith("Stream #")}
        return replace(trace, kernels=[each for each in trace.kernels if (each["pid"], each["tid"]) in streams])

    def threads_used(self, has_matmul: bool) -> int | None:
        return self.live.threads()

    def seed(self, seed: int) -> None:
        """It has no generator of its own: keys are the user's."""

    def array(self, values: Values, place: Place | None = None) -> Array:
        if values.dtype == "uint8":
            return self._buffer(place or self.place, values.stored())
        return self._put(values.stored().view(jnp.dtype(array_dtype(values.dtype))), self.device)

    def to_numpy(self, array: Array, rows: np.ndarray | None = None) -> np.ndarray:
        if isinstance(array, Buffer):
            return array.read()
        return super().to_numpy(array, rows) if self.on_cpu or rows is None else self.live.read(array[rows])

    def wait(self, index: int | None = None) -> None:
        if not self._buffers:
            return self._wait()
        for buffer in self._buffers:  # a transfer has a queue of its own
            if isinstance(buffer.array, jax.Array):
                buffer.array.block_until_ready()

    def compiled(self, step: Step) -> Step:
        """What the step closes over is passed as arguments too: as constants, the compiler would do the work itself."""
        programs: dict[Any, Step] = {}

        def iteration(*args: Any, **kwargs: Any) -> Any:
            given, structure = jax.tree.flatten((args, kwargs))
            if structure not in programs:
                programs[structure] = _program(step, given, structure, self.task.compile)
            return programs[structure](given)

        return iteration

    def eight_bit_matmul(self, transposed: bool) -> Step:
        sums, axes = jnp.dtype(str(DTYPES[self.task.dtype].summed_in)), (((1,), (int(transposed),)), ((), ()))
        multiply = partial(jax.lax.dot_general, dimension_numbers=axes, preferred_element_type=sums)

        def first(x: Array, weight: Array) -> Array:
            if not examined:  # XLA widens what the device cannot multiply, without a word
                shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in (x, weight)]
                examined.append(" convert(" not in jax.jit(multiply).lower(*shapes).compile().as_text())
            if not examined[0]:
                raise self.no_eight_bits()
            return multiply(x, weight)

        examined: list[bool] = []
        return first

    def allocate(self, size_bytes: int, place: Place) -> Array:
        return self._buffer(place, np.empty(size_bytes, np.uint8))

    def share(self, name: str, memory: np.ndarray) -> Array:
        return Buffer(memory, None, self.on_cpu)

    def copy(self, destination: Array, source: Array) -> None:
        destination.fill_from(source)

    def copy_to(self, place: Place, source: Array) -> Array:
        (buffer := self._buffer(place, None)).fill_from(source)
        return buffer

    def copy_call(self, new: bool) -> str:
        within = "a compiled copy" if new else "a compiled copy into a donated array"
        return within if self.on_cpu else f"jax.device_put into a new array, or within the device {within}"

    def randomize(self, buffer: Array) -> None:
        if self.on_cpu:
            super().randomize(buffer)
        else:
            buffer.array = jax.random.bits(jax.random.key(self._random.integers(2**31)), buffer.array.shape, np.uint8)

    def stream(self, index: int) -> Stream:
        return SingleQueue(self.wait)

    def _buffer(self, place: Place, content: np.ndarray | None) -> Buffer:
        sharding = None
        if self.on_cpu or not place.is_host or place.pinned:
            device = self.device if self.on_cpu or place.is_host else self._devices[place.index]
            sharding = SingleDeviceSharding(device, memory_kind="pinned_host" if place.pinned else None)
        array = content if content is None or sharding is None else self._put(content, sharding)
        self._buffers.add(buffer := Buffer(array, sharding, self.on_cpu))
        return buffer

    def _put(self, content: np.ndarray, where: Any) -> Array:
        with jax.enable_x64():
            array = jax.device_put(content, where)
        # On a CPU it may have adopted NumPy's memory, which it cannot donate.
        return (array.copy() if self.on_cpu and content.dtype == np.uint8 else array).block_until_ready()

    @cached_property
    def _wait(self) -> Callable[[], None]:
        return waiter_for([self.device])

    @property
    def _is_amd(self) -> bool:
        return "rocm" in self.device.client.platform_version


def _program(step: Step, example: list[Any], structure: Any, options: dict[str, Any]) -> Step:
    """Takes the flat arguments. Those that are no arrays are fixed, as a block size must be."""
    places = [place for place, each in enumerate(example) if isinstance(each, jax.Array | np.ndarray)]

    def of_arrays(*arrays: Array) -> Any:
        traced = dict(zip(places, arrays, strict=True))
        args, kwargs = jax.tree.unflatten(structure, [traced.get(place, each) for place, each in enumerate(example)])
        return step(*args, **kwargs)

    closed, shapes = jax.make_jaxpr(of_arrays, return_shape=True)(*(example[place] for place in places))
    if not closed.jaxpr.outvars:
        raise UsageError("the function returns nothing, so the compiler would drop all its work. Return the result.")
    constants, output = [jnp.asarray(each) for each in closed.consts], jax.tree.structure(shapes)
    run = jax.jit(
        lambda *arrays: output.unflatten(
            jax.core.eval_jaxpr(closed.jaxpr, arrays[len(places) :], *arrays[: len(places)])
        ),
        **options,
    )
    return lambda given: run(*[given[place] for place in places], *constants)
