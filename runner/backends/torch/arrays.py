"""Inspects, copies and waits for the torch tensors that the user's code made."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from runner.backends.base import Array
from runner.backends.live import LiveArrays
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

    def equal(self, first: Array, second: Array) -> bool:
        return torch.equal(first, second)

    def is_plain(self, array: Array) -> bool:
        return type(array) in (torch.Tensor, torch.nn.Parameter)

    def write(self, array: Array, source: Any) -> None:
        array.data.copy_(torch.as_tensor(source).detach())  # Writing through `data` leaves autograd's version alone.

    def widened(self, array: Array) -> Array:
        return array.detach().to(torch.float64, copy=True).requires_grad_(array.requires_grad)

    def waiter(self, array: Array) -> Callable[[], None] | None:
        return None if array.is_cpu else partial(torch.accelerator.synchronize, array.device)

    def threads(self) -> int:
        return torch.get_num_threads()
