"""Describes the machine and the software that a result was measured on."""

from __future__ import annotations

import os
import platform
import re
import socket
import subprocess
from typing import Any

from runner.host import machine

# Only variables that affect speed are recorded: the rest of an environment holds secrets.
_RECORDED = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|VECLIB|DNNL|ONEDNN|POCL|MALLOC|TORCHINDUCTOR|CUBLAS|CUDNN)_\w+|FLAGS_\w+"
    r"|\w+_VISIBLE_DEVICES|CUDA_(LAUNCH_BLOCKING|MODULE_LOADING|DEVICE_ORDER)|PYTORCH_(\w+_)?ALLOC_CONF"
    r"|NVIDIA_TF32_OVERRIDE|TORCH_ALLOW_TF32_CUBLAS_OVERRIDE|ATEN_CPU_CAPABILITY|THP_MEM_ALLOC_ENABLE|ZE_AFFINITY_MASK"
    r"|TASK_QUEUE_ENABLE|LD_PRELOAD|GLIBC_TUNABLES|DEV|DEBUG|BEAM|JITBEAM|JIT|NOOPT|TC|ALLOW_TF32|NUM_CPU_THREADS|CC"
)
_SECRET = re.compile(r"(?i)token|secret|passw|key|credential")


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": cpu_name(),
        "cores": machine.usable_cores(),
        "memory_bytes": machine.total_memory_bytes(),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "variables": {
            name: value
            for name, value in sorted(os.environ.items())
            if _RECORDED.fullmatch(name) and not _SECRET.search(name)
        },
    }


def cpu_name() -> str:
    """On ARM, /proc/cpuinfo has only part numbers, and its "Model" is the board's. lscpu knows the parts' names."""
    info = machine.read(machine.PROC / "cpuinfo")
    if named := re.search(r"(?m)^(?:model name|cpu)\s*:\s*(.+)", info):
        return named[1]
    if not info:
        return machine.sysctl("machdep.cpu.brand_string") or platform.machine()
    names = re.findall(r"(?m)^\s*Model name:\s*([^\s-].*)", machine.output_of("lscpu"))
    numbers = re.findall(r"(?m)^CPU (?:implementer|part)\s*:\s*(\S+)", info)
    return " + ".join(dict.fromkeys(names)) or " ".join([platform.machine(), *dict.fromkeys(numbers)])


def describe_sweep(packages: list[str]) -> dict[str, Any]:
    """Describes the process that the user started, with the versions of these packages."""
    from importlib import metadata

    names = ["tensorbench", "numpy", "hydra-core", "mlflow", *packages]
    versions = {name: package.version for name in names for package in list(metadata.distributions(name=name))[:1]}
    return {"host": socket.gethostname(), **describe_machine(), "versions": versions, "git": git_state()}


def git_state() -> dict[str, Any] | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        lines = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=5).stdout.splitlines()
    except (OSError, subprocess.TimeoutExpired):
        return None
    if not lines or not (commit := re.fullmatch(r"# branch\.oid ([0-9a-f]+)", lines[0])):
        return None
    return {"commit": commit[1], "dirty": any(not line.startswith("#") for line in lines)}
