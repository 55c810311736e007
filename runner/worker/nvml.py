"""What NVIDIA's management library says of a GPU. Everything is None or empty where there is none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

# Bits of nvmlClocksEventReasons. Idling and clocks that were set on purpose are left out.
THROTTLE_CAUSES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}

# The variables that hide devices from a process and renumber the rest.
MASKS = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ASCEND_RT_VISIBLE_DEVICES",
    "XPU_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
)


class Gpu:
    def __init__(self, index: int, uuid: str | None = None) -> None:
        self._nvml: Any = None
        with contextlib.suppress(Exception):  # no module, no driver, or not NVIDIA
            import pynvml

            pynvml.nvmlInit()
            # NVML numbers every GPU of the machine, whatever CUDA_VISIBLE_DEVICES says.
            name = uuid or physical_name(index, dict(os.environ))
            self._handle = _find(pynvml, name)
            self._nvml = pynvml

    def describe(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        with self._asking():
            found["driver"] = self._nvml.nvmlSystemGetDriverVersion()
            found["name"] = self._nvml.nvmlDeviceGetName(self._handle)
            # Last, since a GPU that shares the host's memory refuses it.
            found["memory_bytes"] = self._nvml.nvmlDeviceGetMemoryInfo(self._handle).total
        return found

    def free_bytes(self) -> int | None:
        with self._asking():
            return self._nvml.nvmlDeviceGetMemoryInfo(self._handle).free
        return None

    def throttling(self) -> str | None:
        """A warning, if the clocks are being held down now."""
        with self._asking():
            reasons = self._clock_reasons()
            if causes := sorted({cause for bit, cause in THROTTLE_CAUSES.items() if reasons & bit}):
                now = self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)
                top = self._nvml.nvmlDeviceGetMaxClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)
                return (
                    f"the GPU's clock was throttled to {now} of {top} MHz ({', '.join(causes)}). "
                    "Check its cooling and power limit, or fix a lower clock with nvidia-smi --lock-gpu-clocks."
                )
        return None

    def _clock_reasons(self) -> int:
        try:
            return self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
        except (AttributeError, self._nvml.NVMLError):  # older drivers have only the name that CUDA 14 drops
            return self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        with contextlib.suppress(AttributeError if self._nvml is None else self._nvml.NVMLError):
            yield


def _find(nvml: Any, name: str) -> Any:
    if name.isdigit():
        return nvml.nvmlDeviceGetHandleByIndex(int(name))
    try:
        return nvml.nvmlDeviceGetHandleByUUID(name)
    except nvml.NVMLError:  # CUDA does not say whether its device is a whole GPU or a part of one
        return nvml.nvmlDeviceGetHandleByUUID(name.replace("GPU-", "MIG-"))


def physical_name(index: int, variables: dict[str, str]) -> str:
    """The machine's own name for the GPU that a process with these variables knows by `index`."""
    for name in MASKS:
        visible = [each.strip() for each in variables.get(name, "").split(",") if each.strip()]
        if index < len(visible):
            return visible[index]
    return str(index)
