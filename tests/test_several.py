"""Several sweeps at once, and Hydra's launchers on one machine."""

import itertools
import signal
import sqlite3

import psutil
import pytest
from conftest import BRIEF
from support import CUSTOM, RECORDING, processes_in, recorded, wait_until

from runner.core.task import Job, Task
from runner.engine import locks

pytestmark = pytest.mark.console_script

RECORD = [
    *CUSTOM,
    "workload.function=ops.py:record",
    "workload.args.pause=0.05",
    "measure.iters=8",
    "measure.warmup=0",
    *BRIEF,
]


def assert_no_overlap(bench, calls):
    spans = sorted(call[2:] for call in recorded(bench))
    assert len(spans) == calls and all(first[1] <= second[0] for first, second in itertools.pairwise(spans))


def logged_runs(bench):
    with sqlite3.connect(bench.outputs / "mlflow.db") as store:
        return sorted(status for (status,) in store.execute("select status from runs"))


def test_four_sweeps_at_once_take_turns(bench):
    bench.write("ops.py", RECORDING)
    sweeps = [bench.start(*RECORD, "size=1,2,3") for _ in range(4)]
    logs = [sweep.communicate(timeout=200)[1] for sweep in sweeps]
    assert [sweep.returncode for sweep in sweeps] == [0] * 4 and not any("warning" in log for log in logs)
    assert len(list(bench.outputs.glob("*/sweep.json"))) == 4 and logged_runs(bench) == ["FINISHED"] * 12
    assert_no_overlap(bench, 4 * 3 * 8)


def test_a_sweep_says_whom_it_waits_for_and_no_round_has_begun_to_time_out(bench, monkeypatch):
    monkeypatch.setenv("TENSORBENCH_LOCK_DIR", bench.env["TENSORBENCH_LOCK_DIR"])
    with locks.holding([Job(Task("mm", "numpy", "cpu", 1), "", "")], "the test", print):
        sweep = bench.start("framework=numpy", "device=cpu", "size=8", *BRIEF, "tracking.enabled=false")
        assert any("waiting for the test" in line for line in sweep.stderr)
        assert processes_in(bench.path) == [psutil.Process(sweep.pid)]
    sweep.communicate(timeout=200)
    assert sweep.returncode == 0


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=joblib", "hydra.launcher.n_jobs=3"], ["hydra/launcher=submitit_local"]]
)
def test_jobs_of_a_local_launcher_do_not_overlap(bench, launcher):
    bench.write("ops.py", RECORDING)
    assert [each["status"] for each in bench.sweep(*RECORD, "size=1,2,3", *launcher)] == ["ok"] * 3
    assert_no_overlap(bench, 3 * 8)
    assert "leaked" not in bench.last.stderr
    wait_until(lambda: not processes_in(bench.path), timeout=60)
    assert {path.name for path in bench.path.iterdir()} == {".locks", "calls", "ops.py", "outputs"}


@pytest.mark.parametrize(("launcher", "number"), [("joblib", signal.SIGKILL), ("submitit_local", signal.SIGINT)])
def test_stopping_a_launched_sweep_leaves_no_job(bench, launcher, number):
    bench.write("ops.py", RECORDING)
    with bench.start(
        *RECORD, "size=1,2", "measure.iters=9999", "tracking.enabled=false", f"hydra/launcher={launcher}"
    ) as sweep:
        wait_until(lambda: recorded(bench))
        sweep.send_signal(number)
        sweep.wait(60)
    wait_until(lambda: not processes_in(bench.path), timeout=60)
    assert [each["status"] for each in bench.export()] == ["pending"] * 2
