"""What a driver says of itself and its devices, where a framework does not pass it on."""

from __future__ import annotations

import ctypes
import platform
import re
import uuid
from pathlib import Path

from runner.host import machine

AMD_VERSION = Path("/sys/module/amdgpu/version")
ASCEND_VERSION = Path("/usr/local/Ascend/driver/version.info")

# Without a name, NVML would be asked by index, and on a machine with both makes would describe the other GPU.
AMD_UUID = "AMD"


def amd_version() -> str:
    # The kernel's own amdgpu has no version but the kernel's.
    return f"amdgpu {machine.read(AMD_VERSION).strip() or platform.release()}"


def apple_version() -> str:
    return f"macOS {platform.mac_ver()[0]}"


def ascend_version() -> str | None:
    found = re.search(r"^Version=(\S+)", machine.read(ASCEND_VERSION), re.MULTILINE)
    return found[1] if found else None


def cuda_uuid(index: int) -> str | None:
    """NVML's name for a GPU that is already open. CUDA numbers the fastest first, and NVML by their slots."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        identify = driver.cuDeviceGetUuid_v2  # unlike the first version, it tells MIG instances apart
    except (OSError, AttributeError):
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(device), index) or identify(name, device):
        return None
    return nvidia_uuid(name.raw)


def nvidia_uuid(raw: bytes) -> str:
    return f"GPU-{uuid.UUID(bytes=raw)}"
