"""Inspects, copies and waits for the Paddle tensors that the user's code made."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

from runner.backends.base import Array
from runner.backends.live import LiveArrays
from runner.core.inputs import widen
from runner.core.task import device_name


class PaddleArrays(LiveArrays):
    """Implements `LiveArrays`, where the methods are documented, for Paddle."""

    kind = paddle.Tensor

    def device(self, array: Array) -> str:
        match = re.search(r"(\w+):(\d+)", str(array.place))  # A device reads as Place(gpu:0). The host has no index.
        return device_name(match[1].replace("gpu", "cuda"), int(match[2])) if match else "cpu"

    def clone(self, array: Array) -> Array:
        copy = array.detach().clone()
        copy.stop_gradient = array.stop_gradient
        return copy

    def read(self, array: Array) -> np.ndarray:
        host = (array.astype("float32") if "float8" in self.dtype(array) else array).numpy()
        return widen(host, "bfloat16").astype(np.float32) if array.dtype == paddle.bfloat16 else host

    def write(self, array: Array, source: Any) -> None:
        source = source if isinstance(source, paddle.Tensor) else paddle.to_tensor(source)
        with paddle.no_grad():
            array.copy_(source.astype(array.dtype), True)

    def widened(self, array: Array) -> Array:
        return array.detach().astype("complex128" if array.is_complex() else "float64").clone()

    def waiter(self, array: Array) -> Callable[[], None] | None:
        return None if self.device(array) == "cpu" else partial(paddle.device.synchronize, array.place)
