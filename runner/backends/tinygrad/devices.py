"""Which of tinygrad's runtimes drives a kind of device, and what each can say of it."""

from __future__ import annotations

import contextlib
import ctypes
import os
from pathlib import Path
from typing import Any

from tinygrad import Device, helpers

from runner.backends import drivers
from runner.host import machine

# In the order that they are tried. `env.DEV` chooses among them.
RUNTIMES = {"cpu": ("CPU",), "cuda": ("CUDA", "NV", "AMD", "HIP"), "mps": ("METAL",), "opencl": ("CL",)}

# tinygrad's own drivers. They bypass the vendor's library, and so the variables that hide GPUs from it.
OWN_DRIVERS = ("NV", "AMD")
MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def runtime_for(kind: str) -> str | None:
    """The first of the kind's runtimes that opens."""
    masked = any(name in os.environ for name in MASKS)
    allowed = [runtime for runtime in RUNTIMES[kind] if not (masked and runtime in OWN_DRIVERS)]
    for runtime in [asked] if (asked := helpers.DEV.device) in RUNTIMES[kind] else allowed:
        with contextlib.suppress(Exception):
            return Device[runtime].device
    return None


def describe(runtime: str, device: Any) -> dict[str, Any]:
    """NVML adds to this for an NVIDIA GPU."""
    if runtime == "CL":
        memory_bytes = opencl_info(device, "CL_DEVICE_GLOBAL_MEM_SIZE")
        return {"name": device.device_name, "memory_bytes": memory_bytes, "driver": device.driver_version}
    if runtime == "METAL":
        from tinygrad.runtime.ops_metal import from_ns_str

        name, memory_bytes = from_ns_str(device.sysdevice.name()), device.sysdevice.recommendedMaxWorkingSetSize()
        return {"name": name, "memory_bytes": memory_bytes, "driver": drivers.apple_version()}
    found: dict[str, Any] = {"name": f"{runtime} {device.arch}"}
    if runtime == "HIP":
        from tinygrad.runtime.autogen import hip

        if not hip.hipGetDeviceProperties(ctypes.byref(properties := hip.hipDeviceProp_t()), device.device_id):
            found.update(name=properties.name.decode() or found["name"], memory_bytes=properties.totalGlobalMem)
        found["driver"] = drivers.amd_version()
    elif runtime == "AMD" and (folder := getattr(device.iface, "dev_sysfs_path", None)):  # unless it drives PCI itself
        name, total = (machine.read(Path(folder, each)).strip() for each in ("product_name", "mem_info_vram_total"))
        found.update(name=name or found["name"], memory_bytes=int(total or 0), driver=drivers.amd_version())
    return {key: value for key, value in found.items() if value}


def uuid(runtime: str, device: Any) -> str | None:
    if runtime == "CUDA":
        return drivers.cuda_uuid(device.device_id)
    if runtime == "NV":
        known = getattr(device.iface, "gpu_uuid", None)
        return None if known is None else drivers.nvidia_uuid(bytes(known.uuid))
    return drivers.AMD_UUID if runtime in RUNTIMES["cuda"] else None


def opencl_info(device: Any, name: str) -> int:
    from tinygrad.runtime.autogen import opencl

    value = ctypes.c_uint64()
    opencl.clGetDeviceInfo(device.cl_dev, getattr(opencl, name), ctypes.sizeof(value), ctypes.byref(value), None)
    return value.value
