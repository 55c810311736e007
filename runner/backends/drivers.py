"""Reads drivers' versions and GPUs' UUIDs, for frameworks that do not report them."""

from __future__ import annotations

import ctypes
import platform
import re
import uuid
from pathlib import Path

from runner.host import machine

AMD_VERSION = Path("/sys/module/amdgpu/version")
ASCEND_VERSION = Path("/usr/local/Ascend/driver/version.info")

# This placeholder matches no NVIDIA GPU. Without a UUID, NVML would be asked by index, and on a machine with GPUs from
# both vendors it would describe the wrong one.
AMD_UUID = "AMD"


def amd_version() -> str:
    # The amdgpu driver that ships with Linux has no version of its own, so the kernel's is used.
    return f"amdgpu {machine.read(AMD_VERSION).strip() or platform.release()}"


def apple_version() -> str:
    return f"macOS {platform.mac_ver()[0]}"


def ascend_version() -> str | None:
    match = re.search(r"^Version=(\S+)", machine.read(ASCEND_VERSION), re.MULTILINE)
    return match[1] if match else None


def cuda_uuid(index: int) -> str | None:
    """Returns the UUID by which NVML knows a GPU that is already open.

    An index would not do, because CUDA numbers the fastest GPU first and NVML numbers them by their slots.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        get_uuid = driver.cuDeviceGetUuid_v2  # Unlike the first version, this tells MIG instances apart.
    except (OSError, AttributeError):
        return None
    device, raw_uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(device), index) or get_uuid(raw_uuid, device):
        return None
    return nvidia_uuid(raw_uuid.raw)


def nvidia_uuid(raw: bytes) -> str:
    return f"GPU-{uuid.UUID(bytes=raw)}"
