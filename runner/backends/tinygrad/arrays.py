"""Inspects, copies and waits for the tinygrad tensors that the user's code made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from tinygrad import Device, Tensor, dtypes

from runner.backends.base import Array, Step
from runner.backends.live import LiveArrays
from runner.backends.tinygrad import devices
from runner.core.dtypes import DTYPES, array_dtype
from runner.core.nesting import leaves
from runner.core.task import device_name


class TinygradArrays(LiveArrays):
    """Implements `LiveArrays`, where the methods are documented, for tinygrad."""

    kind = Tensor

    def device(self, array: Array) -> str:
        runtime, _, index = _devices_of(array)[0].partition(":")
        kind = next((kind for kind, runtimes in devices.RUNTIMES.items() if runtime in runtimes), runtime.lower())
        return device_name(kind, int(index) if index.isdigit() else 0)

    def dtype(self, array: Array) -> str:
        matches = (array_dtype(name) for name in DTYPES if array.dtype == tinygrad_dtype(name))
        return next(matches, super().dtype(array))

    def clone(self, array: Array) -> Array:
        return array.realize().clone().realize()

    def read(self, array: Array) -> np.ndarray:
        return array.numpy()

    def write(self, array: Array, source: Any) -> None:
        source = source if isinstance(source, Tensor) else Tensor(np.array(source))
        array.assign(source.to(array.device).cast(array.dtype)).realize()

    def widened(self, array: Array) -> Array:
        return array.cast(dtypes.float64).clone().realize()

    def forcing(self, step: Step) -> Step:
        def realized(*args: Any, **kwargs: Any) -> Any:
            output = step(*args, **kwargs)
            if output is not None and (tensors := [leaf for leaf in leaves(output) if isinstance(leaf, Tensor)]):
                Tensor.realize(*tensors)
            return output

        return realized

    def waiter(self, array: Array) -> Callable[[], None]:
        opened = [Device[name] for name in _devices_of(array)]

        def wait() -> None:
            for device in opened:
                device.synchronize()

        return wait

    def threads(self) -> int:
        return 1  # tinygrad runs the parts of a CPU kernel one after another, whatever NUM_CPU_THREADS says.


def tinygrad_dtype(name: str) -> Any:
    return dtypes.fp8e4m3 if name == "float8_e4m3" else getattr(dtypes, name)


def _devices_of(array: Array) -> tuple[str, ...]:
    """Returns the tensor's devices. A sharded tensor has several. A constant has none, so it gets the default one."""
    return array.device if isinstance(array.device, tuple) else (array.device or Device.DEFAULT,)
