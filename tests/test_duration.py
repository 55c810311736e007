"""`measure.duration`, and the warning about an ordinary round that drifts."""

import random
import signal

import pytest
from mlflow_support import client, runs
from support import CUSTOM, wait_until, warned
from test_timing import Device

from runner.config.values.sizes import parse_duration
from runner.core.errors import WrongOutput
from runner.engine.diagnosis import change_within
from runner.host import cpu_sensors
from runner.worker.sampling import sample
from runner.worker.sustained import SustainedRun

FAULTY = """
from dataclasses import dataclass
from tensorbench import Workload
calls = []

@dataclass(frozen=True)
class Faulty(Workload):
    def shapes(self, n): return {"x": (n, n)}
    def flops(self, n): return n
    def step(self, x):
        y = x + x
        if x.dtype == "float32":
            calls.append(1)
            y[3, 3] += len(calls) > 20
        return y
"""
LATE = """
import itertools, numpy
def late(bad=0):
    calls = itertools.count()
    return lambda: numpy.ones(3) + bad * (next(calls) > 50)
def ones(): return late()
"""


class Card(Device):
    """It does an iteration in 1 ms at 400 W, and in 1.1 ms at 700 W once it has run for `burst_s`."""

    def __init__(self, burst_s):
        super().__init__(lambda call: 1e-3 if self.now < burst_s else 1.1e-3)
        self.burst_s, self.checks = burst_s, []

    def sense(self):
        return {"clock_mhz": 1980 if self.now < self.burst_s else 1800}

    def energy_j(self):
        return 400 * self.now + 300 * max(self.now - self.burst_s, 0)

    def check(self):
        self.checks.append(self.now)
        self.now += 0.01

    def endure(self, duration_s):
        timer = self.timer()
        sample(run := SustainedRun(timer, timer.block(1), duration_s, self, self.check, lambda left_s: True), timer.run)
        return run, run.points_between(0.5, 1)


@pytest.mark.parametrize("duration_s", [20, 900])
def test_a_long_round_tells_the_burst_from_what_is_sustained_in_bounded_memory(duration_s):
    card = Card(burst_s=duration_s / 5)
    run, blocks = card.endure(duration_s)
    expected = {"burst_time_s": 1e-3, "drift_pct": 10, "power_w": 700, "energy_j": 0.77}
    assert run.metrics() == pytest.approx(expected, rel=0.03)
    assert {round(each.iteration_s, 6) for each in blocks} == {1.1e-3} and card.now == pytest.approx(
        duration_s, rel=0.01
    )
    assert 300 < len(run.timeline) <= 600 and len(run._energy) <= 601
    assert [run.timeline[at]["clock_mhz"] for at in (0, -1)] == [1980, 1800]
    assert len(card.checks) == pytest.approx(duration_s * 2, rel=0.2) and card.checks[-1] > 0.95 * duration_s


def test_a_fault_says_when_it_came():
    card = Card(0)

    def check():
        if card.now > 70:
            raise WrongOutput("it is off")

    card.check = check
    with pytest.raises(WrongOutput, match="after 1:10 it is off"):
        card.endure(100)


def test_rapl_is_read_across_the_end_of_its_range(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_sensors, "SYS", tmp_path)
    assert cpu_sensors.CpuSensors().energy_j() is None
    for zone, name in (("intel-rapl:0", "package-0"), ("intel-rapl:0:0", "core")):
        (folder := tmp_path / "class/powercap" / zone).mkdir(parents=True)
        for file, text in (("name", name), ("energy_uj", "9000000"), ("max_energy_range_uj", "10000000")):
            (folder / file).write_text(f"{text}\n")
    sensors = cpu_sensors.CpuSensors()
    for file in tmp_path.rglob("energy_uj"):
        file.write_text("2000000\n")
    assert sensors.energy_j() == 3


def test_the_timeline_is_stored_drawn_and_logged(bench):
    args = ["workload=mm,copy", "size=64", "framework=numpy", "measure.duration=0.5s", "tracking.enabled=true"]
    results = bench.sweep(*args, "expect.drift_pct.max=-100", status=1)
    for result in results:
        assert result["checked"] and result["metrics"]["rounds"] == 1 and "drift_pct is" in result["missed"][0]
        assert result["details"]["timeline"][-1]["at_s"] >= 0.5
    assert "drift" in bench.last.stdout and "left" in bench.last.stderr
    assert "time of an iteration against seconds" in bench.run("report", "-o", "/dev/stdout").stdout
    run = next(each for each in runs(bench.outputs) if each.data.params["workload"] == "mm")
    history = client(bench.outputs).get_metric_history(run.info.run_id, "timeline_time_s")
    assert len(history) == len(results[0]["details"]["timeline"])


def test_an_output_that_goes_wrong_part_way_ends_the_round(bench):
    bench.write("mine/workload/faulty.py", FAULTY)
    bench.write("mine/workload/faulty.yaml", "_target_: faulty.py:Faulty\n")
    args = ["--config-dir", "mine", "workload=faulty", "size=8", "framework=numpy", "measure.warmup=2"]
    (result,) = bench.sweep(*args, "measure.duration=1h", status=1)
    assert result["status"] == "wrong" and "right at first, but after" in result["reason"]


def test_ctrl_c_keeps_what_was_measured_and_the_timeout_allows_for_the_duration(bench):
    args = [
        "size=32",
        "framework=numpy",
        "measure.duration=1h",
        "timeout=0.001",
        "roofline=false",
        "tracking.enabled=false",
    ]
    with (bench.path / "log").open("w") as log, bench.start(*args, stderr=log) as sweep:
        wait_until(lambda: "left" in (bench.path / "log").read_text())
        sweep.send_signal(signal.SIGINT)
        sweep.communicate(timeout=60)
    (result,) = bench.export()
    assert sweep.returncode == 130 and result["checked"] and result["details"]["timeline"]
    assert warned(result, "of 1:00:00") and result["metrics"]["time_s"] > 0
    assert "<error" in bench.run("export", "--format", "junit").stdout


def test_the_users_code_is_judged_after_a_long_round(bench):
    bench.write("ops.py", LATE)
    args = [
        "workload.function=ops.py:late",
        "workload.reference=ops.py:ones",
        "workload.args.bad=0,1",
        "measure.warmup=2",
    ]
    assert [each["status"] for each in bench.sweep(*CUSTOM, *args, "measure.duration=0.5", status=1)] == ["ok", "wrong"]


def test_a_duration_has_its_ordinary_spellings():
    spellings = {"20": 20, "20S": 20, "5 min": 300, "1h": 3600, "1h30m": 5400, "1.5hours": 5400, "500ms": 0.5}
    assert {text: parse_duration(text) for text in spellings} == spellings


@pytest.mark.parametrize(
    ("command", "text"), [([], "0"), ([], "-5s"), ([], "2d"), (["ab"], "1"), (["hydra/launcher=submitit_local"], "1h")]
)
def test_a_duration_that_cannot_be_is_refused(cli, command, text):
    status, _, stderr = cli(*command, f"measure.duration={text}")
    assert status == 2 and "measure.duration" in stderr


def test_a_rise_or_a_jump_is_told_from_noise_and_spikes():
    draw = random.Random(0)

    def noisy(times):
        return [each * draw.gauss(1, 0.03) * (3 if draw.random() < 0.03 else 1) for each in times]

    assert max(abs(change_within(noisy([1] * 50)) - 1) for _ in range(100)) < 0.1
    assert change_within(noisy([1] * 30 + [1.4] * 20)) == pytest.approx(1.4, rel=0.05)
    assert change_within(noisy([1 + step / 50 for step in range(50)])) > 1.3
