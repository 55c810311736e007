"""A kill at a random moment loses nothing, doubles nothing and leaves no process. TENSORBENCH_KILLS=1000 tries more."""

import contextlib
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import time

import psutil
import pytest
from conftest import BRIEF
from support import CUSTOM, processes_in, wait_until

from runner.storage.folder import SweepFolder

IDLE = [*CUSTOM, "workload.function=ops.py:f"]
COMMANDS = {
    "sweep": [*IDLE, "size=range(1,11)"],
    "ab": ["ab", "--b", "seed=1", *IDLE, "size=1,2,3"],
    "collective": ["workload=collective", "framework=torch", "device=cpu", "size=1KB,2KB,3KB"],
}


def stored(bench):
    return {each.key: each for each in SweepFolder(bench.outputs / "s").results()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORBENCH_KILLS", "3"))))
def test_a_kill_at_any_moment_loses_nothing(bench, cli, monkeypatch, seed):
    draw, command, log = random.Random(seed), list(COMMANDS.values())[seed % 3], bench.path / "log"
    command = [*command, f"tracking.enabled={seed % 2 == 0}"]  # or most moments would fall within MLflow's import
    bench.write("ops.py", "def f(size):\n    return lambda: 0\n")
    with log.open("w") as stderr, bench.start(*command, *BRIEF, "name=s", stderr=stderr) as sweep:
        # Counted from a line of progress, so that the moments are spread over the sweep on any machine.
        lines = draw.choice([0, 1, 1, 2, 2, 3, draw.randint(4, 11)])
        wait_until(lambda: log.read_text().count("\n") >= lines or sweep.poll() is not None)
        time.sleep(draw.random() * ((2 - seed % 2) if lines < 2 else 0.15))
        with contextlib.suppress(psutil.Error):  # as often as not it is a template, a worker or a rank
            parent = psutil.Process(sweep.pid)
            victim = draw.choice([parent, draw.choice(parent.children(recursive=True) or [parent])])
            victim.send_signal(draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        sweep.communicate(timeout=200)
    wait_until(lambda: processes_in(bench.path) == [psutil.Process()], timeout=30)
    if not (bench.outputs / "s").exists():
        assert "sweep s" not in log.read_text()
        return
    finished = {key: each for key, each in stored(bench).items() if each.status == "ok"}
    assert (
        len(finished) >= len(re.findall(r"(?m)^\[.*(it|B)/s$", log.read_text())) and "Traceback" not in log.read_text()
    )
    # A side of `ab` whose other side is unfinished is measured again with it, since a verdict needs them in turns.
    open_pairs = {result.pair for result in stored(bench).values() if result.side and result.status != "ok"}
    monkeypatch.setattr(os, "environ", dict(bench.env))  # within this process, which has MLflow loaded
    assert cli("resume", "tracking.uri=sqlite:///outputs/mlflow.db")[0] == 0
    results = stored(bench)
    for key, before in finished.items():
        assert results[key].status == "ok" if before.pair in open_pairs else results[key] == before
    with contextlib.closing(sqlite3.connect(bench.outputs / "mlflow.db")) as store:
        query = "select value, status from runs join tags using (run_uuid) where key = ? and lifecycle_stage = 'active'"
        assert sorted(store.execute(query, ["mlflow.tensorbench.key"])) == [
            (key, "FINISHED") for key in sorted(results)
        ]


def test_a_worker_ends_even_if_its_template_died_while_it_was_being_forked():
    script = "from runner.host.process import end_with_parent; end_with_parent(9, {})"
    codes = [subprocess.run([sys.executable, "-c", script.format(pid)]).returncode for pid in (os.getpid(), 0)]
    assert codes == [0, -9]
