"""What Linux says of the CPU's clock, temperature and energy (RAPL). Most virtual machines say nothing."""

from __future__ import annotations

from pathlib import Path
from statistics import fmean

from runner.host import machine

SYS = Path("/sys")


class CpuSensors:
    def __init__(self) -> None:
        cpus = machine.allowed_cpus()
        self._clocks = [
            SYS / f"devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq" for cpu in cpus[:: -(-len(cpus) // 8)]
        ]
        self._heats = [each / "temp1_input" for each in _named("class/hwmon/*", ("coretemp", "k10temp", "cpu_thermal"))]
        # A package's count includes its parts', and recent kernels let only root read it.
        self._counts = {
            each: _number(each / "energy_uj") for each in _named("class/powercap/intel-rapl:*", ("package",))
        }
        self._used_uj = 0

    def sense(self) -> dict[str, float]:
        clocks, heats = ([value for each in files if (value := _number(each))] for files in (self._clocks, self._heats))
        self.energy_j()  # often enough to see each time that a counter starts again
        return {
            **({"clock_mhz": fmean(clocks) / 1000} if clocks else {}),
            **({"temperature_c": max(heats) / 1000} if heats else {}),
        }

    def energy_j(self) -> float | None:
        for package, before in self._counts.items():
            if before is None or (now := _number(package / "energy_uj")) is None:
                return None
            self._used_uj += now - before + (now < before) * (_number(package / "max_energy_range_uj") or 0)
            self._counts[package] = now
        return self._used_uj / 1e6 if self._counts else None


def _named(pattern: str, names: tuple[str, ...]) -> list[Path]:
    return [each for each in SYS.glob(pattern) if machine.read(each / "name").startswith(names)]


def _number(path: Path) -> int | None:
    return int(text) if (text := machine.read(path).strip()).isdigit() else None
