"""Inspects, copies and waits for the torch tensors that the user's code made."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from runner.backends.base import Array
from runner.backends.live import LiveArrays, laid_out
from runner.check.arrays import Chunked, LiveView
from runner.core.task import device_name


class TorchArrays(LiveArrays):
    """Implements `LiveArrays`, where the methods are documented, for torch."""

    kind = torch.Tensor

    def device(self, array: Array) -> str:
        return device_name(array.device.type, array.device.index or 0)

    def clone(self, array: Array) -> Array:
        copy = array.detach().clone()
        if type(copy) is torch.Tensor and array.layout == torch.strided and copy.stride() != array.stride():
            copy.set_(array.untyped_storage().clone(), array.storage_offset(), array.shape, array.stride())
        return copy.requires_grad_(array.requires_grad)

    def read(self, array: Array) -> np.ndarray:
        host = torch.Tensor.detach(array).cpu()  # The user's code could have replaced `array.detach`.
        host = host if host.layout == torch.strided else host.to_dense()
        numpy_lacks_dtype = host.is_floating_point() and host.element_size() <= 2 and host.dtype != torch.float16
        return (host.float() if numpy_lacks_dtype else host).numpy(force=True)

    def chunked(self, array: Array) -> Chunked:
        is_shared = array.is_cpu and array.element_size() >= 4  # NumPy can read it where it is.
        if is_shared or array.layout != torch.strided:
            return super().chunked(array)
        flat = torch.Tensor.detach(array).reshape(-1)
        return LiveView(shape=self.shape(array), dtype=self.dtype(array), reader=lambda a, b: self.read(flat[a:b]))

    def equal(self, first: Array, second: Array) -> bool:
        return torch.equal(first, second)

    def is_plain(self, array: Array) -> bool:
        return type(array) in (torch.Tensor, torch.nn.Parameter)

    def write(self, array: Array, source: Any) -> None:
        # Writing through `data` leaves autograd's version alone. A broadcast array holds each repeated value once.
        index = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.stride())
        array.data[index].copy_(torch.as_tensor(source).detach()[index])

    def laid_out(self, array: Array, layout: str) -> Array:
        return laid_out(array.detach(), layout, array.new_zeros).requires_grad_(array.requires_grad)

    def widened(self, array: Array) -> Array:
        dtype = torch.complex128 if array.is_complex() else torch.float64
        return array.detach().to(dtype, copy=True).requires_grad_(array.requires_grad)

    @contextlib.contextmanager
    def allowing_float64(self) -> Iterator[None]:
        """Tables that the code makes for itself, as with `arange`, get the default dtype."""
        before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(before)

    def waiter(self, array: Array) -> Callable[[], None] | None:
        return None if array.is_cpu else partial(torch.accelerator.synchronize, array.device)

    def threads(self) -> int:
        return torch.get_num_threads()
