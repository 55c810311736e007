"""Allocates and copies device memory through the vendor's runtime, bypassing the framework.

`workload=integrity workload.raw=true` uses this. Every return code is checked.
"""

from __future__ import annotations

import ctypes
import importlib
import re
from abc import ABC, abstractmethod
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from runner.backends.streams import DeviceStream, Stream
from runner.core.errors import Skip
from runner.host import machine

# cudaMemcpyDeviceToDevice, hipMemcpyDeviceToDevice and ACL_MEMCPY_DEVICE_TO_DEVICE all have this value.
DEVICE_TO_DEVICE = 3


class RawMemory(ABC):
    """Manages one device's memory through plain pointers."""

    mechanism: str  # This description appears in the result.

    @abstractmethod
    def allocate(self, size_bytes: int) -> int: ...

    @abstractmethod
    def free(self, pointer: int) -> None: ...

    @abstractmethod
    def copy(self, destination: int, source: int, size_bytes: int, stream: Stream) -> None:
        """Queues a copy within the device."""

    @abstractmethod
    def wait(self, stream: Stream) -> None: ...


class HostMemory(RawMemory):
    """Uses the C library, for a CPU."""

    mechanism = "malloc and memmove"

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.malloc.restype, self._libc.malloc.argtypes = c_void_p, [c_size_t]
        self._libc.free.restype, self._libc.free.argtypes = None, [c_void_p]

    def allocate(self, size_bytes: int) -> int:
        if not (pointer := self._libc.malloc(size_bytes)):
            raise MemoryError(f"malloc({size_bytes}) returned NULL")
        return pointer

    def free(self, pointer: int) -> None:
        self._libc.free(pointer)

    def copy(self, destination: int, source: int, size_bytes: int, stream: Stream) -> None:
        stream.submit(lambda: ctypes.memmove(destination, source, size_bytes))

    def wait(self, stream: Stream) -> None:
        stream.wait()


class CudaMemory(RawMemory):
    """Uses the CUDA runtime, or HIP, which has the same calls under another prefix."""

    def __init__(self, runtime: Any, prefix: str, index: int) -> None:
        self._runtime, self._prefix = runtime, prefix
        self.mechanism = f"{prefix}Malloc and {prefix}MemcpyAsync"
        self._call("SetDevice", c_int(index))

    @classmethod
    def loaded(cls, rocm: bool, index: int) -> CudaMemory:
        """Opens the same runtime library that the framework has loaded, since another copy may not know its streams."""
        stem, prefix = ("libamdhip64", "hip") if rocm else ("libcudart", "cuda")
        mapping = re.search(rf" (/.*/{stem}[^/\s]*)$", machine.read(machine.PROC / "self/maps"), re.MULTILINE)
        try:
            return cls(ctypes.CDLL(mapping[1] if mapping else f"{stem}.so"), prefix, index)
        except OSError as error:
            raise Skip(f"cannot load {stem}: {error}. Use workload.raw=false.") from error

    def allocate(self, size_bytes: int) -> int:
        pointer = c_void_p()
        self._call("Malloc", ctypes.pointer(pointer), c_size_t(size_bytes))
        return pointer.value or 0

    def free(self, pointer: int) -> None:
        self._call("Free", c_void_p(pointer))

    def copy(self, destination: int, source: int, size_bytes: int, stream: Stream) -> None:
        pointers, handle = (c_void_p(destination), c_void_p(source)), c_void_p(_native(stream).cuda_stream)
        self._call("MemcpyAsync", *pointers, c_size_t(size_bytes), c_int(DEVICE_TO_DEVICE), handle)

    def wait(self, stream: Stream) -> None:
        self._call("StreamSynchronize", c_void_p(_native(stream).cuda_stream))

    def _call(self, name: str, *arguments: Any) -> None:
        if code := getattr(self._runtime, self._prefix + name)(*arguments):
            describe = getattr(self._runtime, f"{self._prefix}GetErrorString")
            describe.restype = c_char_p
            raise RuntimeError(f"{self._prefix}{name} returned {code}: {describe(c_int(code)).decode()}")


class AscendMemory(RawMemory):
    """Uses pyACL, in the context that torch_npu has made current."""

    mechanism = "acl.rt.malloc and acl.rt.memcpy_async"
    HUGE_FIRST = 0  # This is ACL_MEM_MALLOC_HUGE_FIRST.

    def __init__(self) -> None:
        try:
            self._rt = importlib.import_module("acl").rt
        except ImportError as error:
            raise Skip("pyACL cannot be imported. Source CANN's set_env.sh, or use workload.raw=false.") from error

    def allocate(self, size_bytes: int) -> int:
        pointer, code = self._rt.malloc(size_bytes, self.HUGE_FIRST)
        self._check("malloc", code)
        return pointer

    def free(self, pointer: int) -> None:
        self._check("free", self._rt.free(pointer))

    def copy(self, destination: int, source: int, size_bytes: int, stream: Stream) -> None:
        handle = _native(stream).npu_stream
        code = self._rt.memcpy_async(destination, size_bytes, source, size_bytes, DEVICE_TO_DEVICE, handle)
        self._check("memcpy_async", code)

    def wait(self, stream: Stream) -> None:
        self._check("synchronize_stream", self._rt.synchronize_stream(_native(stream).npu_stream))

    @staticmethod
    def _check(name: str, code: int) -> None:
        if code:
            raise RuntimeError(f"acl.rt.{name} returned {code}")


def _native(stream: Stream) -> Any:
    """Returns the framework's own stream object."""
    assert isinstance(stream, DeviceStream)
    return stream.native
