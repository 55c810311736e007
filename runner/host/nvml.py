"""What NVIDIA's management library says of a GPU. Everything is None or empty where there is none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from runner.host import cards

# Bits of nvmlClocksEventReasons. Idling and clocks that were set on purpose are left out.
POWER_CAP = 0x4
THROTTLE_CAUSES = {
    0x8: "a hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "its power brake",
}


class Gpu:
    def __init__(self, index: int, uuid: str | None = None) -> None:
        self._nvml: Any = None
        self._sensed_reasons = 0
        with contextlib.suppress(Exception):  # no module, no driver, or not NVIDIA
            import pynvml

            pynvml.nvmlInit()
            # NVML numbers every GPU of the machine, whatever CUDA_VISIBLE_DEVICES says.
            name = uuid or cards.visible("cuda", os.environ)[index]
            self._handle = _find(pynvml, name)
            self._nvml = pynvml

    def describe(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        with self._asking():
            found["driver"] = self._nvml.nvmlSystemGetDriverVersion()
            found["name"] = self._nvml.nvmlDeviceGetName(self._handle)
            # Last, since a GPU that shares the host's memory refuses it.
            found["memory_bytes"] = self._nvml.nvmlDeviceGetMemoryInfo(self._handle).total
        with self._asking():
            found["power_limit_w"] = self._nvml.nvmlDeviceGetEnforcedPowerLimit(self._handle) // 1000
        with self._asking():  # the most that the card and its slot allow, since an idle link drops a generation
            generation = self._nvml.nvmlDeviceGetMaxPcieLinkGeneration(self._handle)
            found["link"] = f"PCIe {generation} x{self._nvml.nvmlDeviceGetCurrPcieLinkWidth(self._handle)}"
        with self._asking():
            found["vbios"] = self._nvml.nvmlDeviceGetVbiosVersion(self._handle)
        return found

    def free_bytes(self) -> int | None:
        with self._asking():
            return self._nvml.nvmlDeviceGetMemoryInfo(self._handle).free
        return None

    def note(self) -> str | None:
        """Of a healthy GPU whose power cap holds its clock down now."""
        with self._asking():
            now, top = self._clocks_mhz()
            if self._clock_reasons() & (POWER_CAP | sum(THROTTLE_CAUSES)) == POWER_CAP and now < top:
                return f"the GPU was at its power cap, at {now} of {top} MHz, as a healthy one is under load."
        return None

    def intruders(self, own_processes: int) -> list[str]:
        with self._asking():  # they are only counted, since a container's ids are not the driver's
            if (others := len(self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handle)) - own_processes) > 0:
                return [f"other processes are on the GPU: {others}. Stop them (see nvidia-smi), and run again."]
        return []

    def faults(self) -> list[str]:
        """Of what slows it, or did when it was sensed."""
        found = []
        with self._asking():
            reasons, (now, top) = self._clock_reasons() | self._sensed_reasons, self._clocks_mhz()
            if causes := sorted({cause for bit, cause in THROTTLE_CAUSES.items() if reasons & bit}):
                clock = f", to {now} of {top} MHz" * (now < top)
                found.append(f"the GPU was slowed by {' and '.join(causes)}{clock}. Check its cooling and its supply.")
        with self._asking():  # not the link's generation, which falls whenever it idles
            width = self._nvml.nvmlDeviceGetCurrPcieLinkWidth(self._handle)
            if 0 < width < (most := self._nvml.nvmlDeviceGetMaxPcieLinkWidth(self._handle)):
                found.append(
                    f"its PCIe link has {width} of {most} lanes, which slows transfers. Check its slot and riser."
                )
        return found

    def sense(self) -> dict[str, float]:
        found = {}
        with self._asking():
            self._sensed_reasons |= self._clock_reasons()
        with self._asking():
            found["clock_mhz"] = self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)
        with self._asking():
            found["power_w"] = self._nvml.nvmlDeviceGetPowerUsage(self._handle) / 1000
        with self._asking():
            found["temperature_c"] = self._nvml.nvmlDeviceGetTemperature(self._handle, self._nvml.NVML_TEMPERATURE_GPU)
        return found

    def energy_j(self) -> float | None:
        """The counter steps every 0.1 s, and takes 4 ms to read."""
        with self._asking():
            return self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle) / 1000
        return None

    def _clocks_mhz(self) -> tuple[int, int]:
        now = self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)
        return now, self._nvml.nvmlDeviceGetMaxClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)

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
