"""Chooses which of tinygrad's runtimes drives a kind of device, and reads what that runtime knows about the device."""

from __future__ import annotations

import contextlib
import ctypes
import os
from pathlib import Path
from typing import Any

from tinygrad import Device, helpers

from runner.backends import drivers
from runner.host import machine

# Each kind's runtimes are tried in this order, unless `env.DEV` names one of them.
RUNTIMES = {"cpu": ("CPU",), "cuda": ("CUDA", "NV", "AMD", "HIP"), "mps": ("METAL",), "opencl": ("CL",)}

# These runtimes are tinygrad's own drivers. They bypass the vendor's library, and so ignore VISIBILITY_VARIABLES.
OWN_DRIVERS = ("NV", "AMD")
VISIBILITY_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def runtime_for(kind: str) -> str | None:
    """Returns the first runtime for this kind of device that opens, or None if none does."""
    hides_gpus = any(name in os.environ for name in VISIBILITY_VARIABLES)
    allowed = [runtime for runtime in RUNTIMES[kind] if not (hides_gpus and runtime in OWN_DRIVERS)]
    if helpers.DEV.device in RUNTIMES[kind]:
        allowed = [helpers.DEV.device]
    for runtime in allowed:
        with contextlib.suppress(Exception):
            return Device[runtime].device
    return None


def describe(runtime: str, device: Any) -> dict[str, Any]:
    """Returns the device's name, memory and driver, where known. NVML adds to this for an NVIDIA GPU."""
    if runtime == "CL":
        memory_bytes = opencl_info(device, "CL_DEVICE_GLOBAL_MEM_SIZE")
        return {"name": device.device_name, "memory_bytes": memory_bytes, "driver": device.driver_version}
    if runtime == "METAL":
        from tinygrad.runtime.ops_metal import from_ns_str

        name, memory_bytes = from_ns_str(device.sysdevice.name()), device.sysdevice.recommendedMaxWorkingSetSize()
        return {"name": name, "memory_bytes": memory_bytes, "driver": drivers.apple_version()}
    description: dict[str, Any] = {"name": f"{runtime} {device.arch}"}
    if runtime == "HIP":
        from tinygrad.runtime.autogen import hip

        if not hip.hipGetDeviceProperties(ctypes.byref(properties := hip.hipDeviceProp_t()), device.device_id):
            name = properties.name.decode() or description["name"]
            description.update(name=name, memory_bytes=properties.totalGlobalMem)
        description["driver"] = drivers.amd_version()
    elif runtime == "AMD" and (folder := getattr(device.iface, "dev_sysfs_path", None)):
        # There is no such folder when tinygrad drives the GPU directly over PCI.
        name, total = (machine.read(Path(folder, file)).strip() for file in ("product_name", "mem_info_vram_total"))
        description.update(name=name or description["name"], memory_bytes=int(total or 0), driver=drivers.amd_version())
    return {key: value for key, value in description.items() if value}


def uuid(runtime: str, device: Any) -> str | None:
    if runtime == "CUDA":
        return drivers.cuda_uuid(device.device_id)
    if runtime == "NV":
        gpu_uuid = getattr(device.iface, "gpu_uuid", None)
        return None if gpu_uuid is None else drivers.nvidia_uuid(bytes(gpu_uuid.uuid))
    return drivers.AMD_UUID if runtime in RUNTIMES["cuda"] else None


def opencl_info(device: Any, name: str) -> int:
    """Returns an integer property of an OpenCL device, such as "CL_DEVICE_GLOBAL_MEM_SIZE"."""
    from tinygrad.runtime.autogen import opencl

    value = ctypes.c_uint64()
    opencl.clGetDeviceInfo(device.cl_dev, getattr(opencl, name), ctypes.sizeof(value), ctypes.byref(value), None)
    return value.value
