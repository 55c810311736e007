"""`workload=conv2d` measures a two-dimensional convolution, as in one layer of a ResNet or a MobileNet."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from runner.backends.base import Backend
from runner.backends.ops.conv2d import usual_weight_format
from runner.core.errors import UsageError
from runner.core.operation import Operation
from runner.core.task import Task, field_values
from runner.workloads.base import Context, Footprint, option
from runner.workloads.computation import Array, Ops, Shapes, Workload
from runner.workloads.exact_run import LEAST_SAMPLED_ROWS

# Libraries may convolve by Winograd's method or by FFT, whose error in float32 is up to ten times that of a direct sum.
# The tolerance grows with the root of the depth.
FAST_ALGORITHM_DEPTH = 100


@dataclass(frozen=True)
class Conv2d(Workload):
    """Convolves a batch of n × n images with a square kernel, without a bias."""

    batch: int = 8
    channels: int = 64
    out_channels: int | None = None
    kernel: int = 3
    stride: int = 1
    padding: int | None = None
    groups: int = 1
    memory_format: Literal["nchw", "nhwc"] = option("nchw", setting=True)

    rowwise = ("x",)
    weight_format: ClassVar[str] = "oihw"

    def validate(self, n: int) -> None:
        self.require_at_least(1, "batch", "channels", "out_channels", "kernel", "stride", "groups")
        self.require_at_least(0, "padding")
        for name, count in (("channels", self.channels), ("out_channels", self._out_channels)):
            if count % self.groups:
                raise UsageError(f"needs workload.groups={self.groups} to divide workload.{name}={count}.")
        if n < (least := self.kernel - 2 * self._padding):
            given = f"workload.kernel={self.kernel} with workload.padding={self._padding}"
            raise UsageError(f"needs a size of at least {least} for {given}, got size={n}.")

    def resolved(self, n: int) -> Conv2d:
        return replace(self, out_channels=self._out_channels, padding=self._padding)

    def shapes(self, n: int) -> Shapes:
        sides = {"o": self._out_channels, "i": self.channels // self.groups, "h": self.kernel, "w": self.kernel}
        return {"x": self._images(self.channels, n), "weight": tuple(sides[axis] for axis in self.weight_format)}

    def output_shape(self, n: int) -> tuple[int, ...]:
        return self._images(self._out_channels, (n + 2 * self._padding - self.kernel) // self.stride + 1)

    def flops(self, n: int) -> int:
        return 2 * math.prod(self.output_shape(n)) * self._terms

    def step(self, ops: Ops, x: Array, weight: Array) -> Array:
        # This reads only fields, which `operation` has resolved: Paddle's compiler cannot trace a dataclass's property.
        return ops.conv2d(x, weight, self.stride, self.padding, self.groups, self.memory_format, self.weight_format)

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        """Makes the weight in the framework's usual format, as its own convolution layer does."""
        options = field_values(self.resolved(task.size))
        options["weight_format"] = usual_weight_format(backend.ops, self.memory_format)
        return Workload.operation(_OnFramework(**options), task, backend, context)

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        """Adds the images that the reference holds in float64. Unlike a matrix's rows, a few of them can be large."""
        usual = super().footprint(task, backend)
        elements = math.prod(self.shapes(task.size)["x"]) + math.prod(self.output_shape(task.size))
        sampled = elements // self.batch * min(self.batch, LEAST_SAMPLED_ROWS)
        copies = 3 if task.passes == "forward" else 7
        return replace(usual, host_bytes=usual.host_bytes + 8 * copies * sampled)

    def depth(self, n: int) -> int:
        return self._terms * (FAST_ALGORITHM_DEPTH if self.kernel > 1 else 1)

    def gradient_depth(self, n: int) -> int:
        return math.prod(self.output_shape(n)) // self._out_channels  # A weight's gradient sums over every pixel.

    def roundings(self) -> float:
        return 3  # A GPU may split the sum, and round each part.

    def has_matmul(self, n: int) -> bool:
        return True

    @property
    def _out_channels(self) -> int:
        return self.out_channels or self.channels

    @property
    def _padding(self) -> int:
        return self.kernel // 2 if self.padding is None else self.padding

    @property
    def _terms(self) -> int:
        """The number of products that are summed into one element of the output."""
        return self.kernel**2 * self.channels // self.groups

    def _images(self, channels: int, side: int) -> tuple[int, ...]:
        sides = {"n": self.batch, "c": channels, "h": side, "w": side}
        return tuple(sides[axis] for axis in self.memory_format)


@dataclass(frozen=True)
class _OnFramework(Conv2d):
    """Adds the weight's format, which depends on the framework and is therefore no option."""

    weight_format: str = "oihw"  # type: ignore[misc]
