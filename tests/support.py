"""Users' code for the tests to measure, and ways of watching processes."""

import contextlib
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy
import psutil
import pytest

from runner.backends.catalog import CONF_DIR
from runner.backends.ops import OPERATIONS
from runner.core.notice import Notice

FRAMEWORKS = ["torch", "tinygrad", "paddle", "numpy"]
EVERY_FRAMEWORK = f"framework={','.join(FRAMEWORKS)}"
# These workloads each time one of a model's operations. A new file in backends/ops joins them, and so gets tested.
OPERATORS = ["softmax", *(name for name in OPERATIONS if (CONF_DIR / f"workload/{name}.yaml").exists())]
CUSTOM = ["workload=custom", "framework=numpy"]

# Appends a line to `calls` for each iteration: the size, the process and the time.
RECORDING = """
import os, time

def record(size, pause=0.0):
    log = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    def step():
        start = time.time()
        time.sleep(pause)
        os.write(log, f"{size} {os.getpid()} {start} {time.time()}\\n".encode())
    return step
"""


FAULTY = """
import os, time
from dataclasses import dataclass
from runner.workloads.collective import Collective
@dataclass(frozen=True)
class Faulty(Collective):
    fault: str = ""
    culprit: int = 1
    def operation(self, task, backend, context):
        operation, calls = super().operation(task, backend, context), []
        run, check, read = operation.run, operation.check, backend.to_numpy
        def faulty():
            calls.append(1)
            if len(calls) == 3:
                open("at fault", "w")
                self.fault == "dies" and os.kill(os.getpid(), 9)
                self.fault == "hangs" and time.sleep(999)
                assert self.fault != "raises", "out of order"
            run()
        def corrupted(array):
            array[5] += 1
            return read(array)
        if context.rank == self.culprit:
            operation.run = faulty
            operation.wait = lambda: time.sleep(0.3 * (self.fault == "lags"))
            backend.to_numpy = corrupted if self.fault == "corrupts" else read
        return operation
"""


def faulty_collective(bench):
    """The arguments for a collective in which one rank has `workload.fault`."""
    bench.write("mine/workload/faulty.py", FAULTY)
    bench.write("mine/workload/faulty.yaml", "_target_: faulty.py:Faulty\n")
    return ["--config-dir", "mine", "workload=faulty", "size=4KB", "framework=torch", "device=cpu"]


def recorded(bench):
    """(size, pid, start, end) of each iteration so far."""
    path = bench.path / "calls"
    rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [(int(size), int(pid), float(start), float(end)) for size, pid, start, end in rows]


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


def processes_in(folder):
    """The live processes whose working directory is that folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def with_mount(script):
    """A prefix that runs a command after `script`, in a mount namespace of its own."""
    for flags in (["--mount"], ["--mount", "--map-root-user"]):
        with contextlib.suppress(OSError):
            if subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode == 0:
                return ["unshare", *flags, "sh", "-ec", f'{script}\nexec "$@"', "sh"]
    pytest.skip("needs a mount namespace")


def by(results, *keys):
    """Results by fields or options of their tasks."""

    def key(result):
        values = tuple({**result["task"], **result["task"]["options"]}.get(name) for name in keys)
        return values[0] if len(keys) == 1 else values

    found = {key(result): result for result in results}
    assert len(found) == len(results)
    return found


def warned(result, text):
    return any(text in warning for warning in result["warnings"])


def numpy_only(folder):
    """An interpreter that has NumPy, under another version's name, and nothing else."""
    root = folder / "other env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": root}))
    for path in Path(numpy.__file__).parent.parent.glob("numpy*"):
        (site / path.name).symlink_to(path)
    (site / "rename.pth").write_text("import numpy; numpy.__version__ = '0.1.other'\n")
    return root / "bin/python"


def notices(*texts):
    """Warnings that have no figures."""
    return [Notice.of("made_up", "{text}", text=text) for text in texts]
