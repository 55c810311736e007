"""Reads the CPU's clock, temperature and energy (RAPL) from Linux. Most virtual machines have none of them."""

from __future__ import annotations

import math
from pathlib import Path
from statistics import fmean

from runner.host import machine

SYS = Path("/sys")


class CpuSensors:
    def __init__(self) -> None:
        cpus = machine.allowed_cpus()
        sampled = cpus[:: math.ceil(len(cpus) / 8)]  # at most eight cores are read
        self._clocks = [SYS / f"devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq" for cpu in sampled]
        self._heats = [chip / "temp1_input" for chip in _named("class/hwmon/*", ("coretemp", "k10temp", "cpu_thermal"))]
        # A package's counter includes those of its cores. Recent kernels let only root read it.
        packages = _named("class/powercap/intel-rapl:*", ("package",))
        self._counts = {package: _number(package / "energy_uj") for package in packages}
        self._used_uj = 0

    def sense(self) -> dict[str, float]:
        clocks, heats = (list(filter(None, map(_number, files))) for files in (self._clocks, self._heats))
        self.energy_j()  # reading the counters this often catches every time that one wraps around
        return {
            **({"clock_mhz": fmean(clocks) / 1000} if clocks else {}),
            **({"temperature_c": max(heats) / 1000} if heats else {}),
        }

    def energy_j(self) -> float | None:
        """Returns the energy used since this object was made, or None if it cannot be read."""
        for package, before in self._counts.items():
            if before is None or (now := _number(package / "energy_uj")) is None:
                return None
            self._used_uj += now - before + ((_number(package / "max_energy_range_uj") or 0) if now < before else 0)
            self._counts[package] = now
        return self._used_uj / 1e6 if self._counts else None


def _named(pattern: str, names: tuple[str, ...]) -> list[Path]:
    return [folder for folder in SYS.glob(pattern) if machine.read(folder / "name").startswith(names)]


def _number(path: Path) -> int | None:
    return int(text) if (text := machine.read(path).strip()).isdigit() else None
