"""Steps in a task's times, by seeded simulation and through the commands."""

import json
import math
import random
import shlex
import subprocess
from dataclasses import replace

import pytest
from mlflow_support import job, make_sweep, result
from support import CUSTOM

from runner.analysis.history.steps import steps
from runner.storage.folder import SweepFolder


def series(draw, step_at=50, factor=1.1):
    spikes = [draw.uniform(1.1, 2) if draw.random() < 0.05 else 1 for _ in range(50)]
    return [math.exp(draw.gauss(0, 0.03)) * spike * (factor if n >= step_at else 1) for n, spike in enumerate(spikes)]


def rates(trials):
    draw, found = random.Random(0), 0
    for _ in range(trials):
        at = draw.randint(5, 45)
        found += any(abs(place - at) <= 1 for place, _ in steps(series(draw, at, draw.choice([1.1, 1 / 1.1])), 0.03))
    return found / trials, sum(bool(steps(series(draw), 0.03)) for _ in range(trials)) / trials


def test_it_finds_steps_within_one_sweep_and_seldom_one_in_a_flat_series():
    found, false = rates(1000)
    assert found >= 0.95 and false <= 0.02


def test_a_step_that_is_undone_is_two_and_a_spike_or_the_last_two_sweeps_none():
    assert steps([1] * 9 + [2] * 4 + [1] * 9, 0.03) == [(9, pytest.approx(2)), (13, pytest.approx(0.5))]
    assert steps([1] * 5 + [9] + [1] * 5 + [2, 2], 0.03) == [] and steps([1, 1, 1, 2, 2, 2], 0.03)[0][0] == 3
    assert steps([1] * 5 + [1.02] * 5, 0.03) == []


@pytest.fixture
def nights(bench):
    """From the fifth on, size 64 is slower by half."""
    for night in range(1, 9):
        folder, late = make_sweep(bench.outputs, f"night{night}", measured=False), night >= 5
        for each in folder.jobs:
            made = result(folder, each, commit=f"{night}" * 40, environment={"device": {"driver": f"{535 + late}"}})
            time_s = 0.002 * (1 + night % 2 / 100) * (1.5 if late and each.task.size == 64 else 1)
            folder.save(replace(made, metrics=made.metrics | {"time_s": time_s}))
    make_sweep(bench.outputs, "other", [job(64, "numpy")])
    return bench


def test_it_says_since_when_what_changed_and_how_to_confirm_it(nights, cli):
    stepped, flat, lone = json.loads(cli("history", "--format", "json")[1])
    assert (stepped["host"], len(stepped["points"]), flat["changes"], len(lone["points"])) == ("node7", 8, [], 1)
    assert stepped["points"][0] == {"sweep": "night1", "commit": "1" * 40, "time_s": pytest.approx(0.00202)}
    (change,) = stepped["changes"]
    assert (change["sweep"], change["commit"], change["ratio"]) == ("night5", "5" * 40, pytest.approx(1.5))
    assert change["what"] == [f"commit: {'4' * 12} → {'5' * 12}", "device.driver: 535 → 536"]
    for format in ("table", "markdown"):
        text = cli("history", "night*", "--format", format)[1]
        assert "▁▁▁▁████" in text and "1.50× slower between night4 and night5" in text and change["confirm"] in text
    assert "Too few sweeps to judge: a step takes 6" in cli("history", "night[3-6]")[1]


def commit(bench, *files):
    """Commits these files to a repository in the working directory, and returns the commit's short hash."""
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for args in (["init", "-q"], ["add", "--", *files], ["commit", "-qm", "a change", "--allow-empty"]):
        subprocess.run([*git, *args], cwd=bench.path, check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], cwd=bench.path, text=True)[:12]


def three_nights(bench, sweep, time_s):
    """Stores three copies of a sweep under `nights`, and gives their one task this time."""
    for night in range(3):
        manifest = replace(sweep.manifest, created_at=sweep.manifest.created_at + night / 1000)
        folder = SweepFolder.create(bench.path / "nights", f"{time_s}-{night}", manifest, sweep.jobs)
        folder.save(replace(sweep.results()[0], metrics={"time_s": time_s}))


def printed_command(cli):
    """Returns the arguments of the command that `history` prints for the one step in `nights`."""
    (task,) = json.loads(cli("history", "--output-dir", "nights", "--format", "json")[1])
    (change,) = task["changes"]
    assert f"\n  {change['confirm']}\n" in cli("history", "--output-dir", "nights")[1]
    program, *arguments = shlex.split(change["confirm"])
    assert program == "tensorbench"
    return arguments


@pytest.mark.parametrize("code", ["built-in", "committed", "untracked"])
def test_the_command_beneath_a_step_runs_and_compares_revisions_only_for_committed_code(bench, cli, code):
    task = ["workload=pw", "framework=numpy"] if code == "built-in" else [*CUSTOM, "workload.function=ops.py:f"]
    commits = []
    for time_s in (1, 2):
        bench.write("ops.py", f"def f():\n    return lambda: {time_s} * 0\n")
        commits.append(commit(bench, *([] if code == "untracked" else ["ops.py"])))
        (measured,) = bench.sweep(*task, "size=8")
        three_nights(bench, SweepFolder.find(None, bench.outputs), time_s)
    arguments = printed_command(cli)
    if code == "committed":
        assert arguments[:3] == ["ab", "--base", commits[0]]
        sides = bench.sweep(*arguments)
        assert [(side["status"], side["commit"][:12]) for side in sides] == [("ok", name) for name in commits]
    else:
        (again,) = bench.sweep(*arguments)
        assert (again["status"], again["task"]) == ("ok", measured["task"]) and again["sweep"] != measured["sweep"]


@pytest.mark.parametrize(
    ("package", "files", "is_compared"),
    [("torch", {}, True), ("src/torch", {}, True), ("other", {}, False), (None, {"ops.py": "1"}, True)],
)
def test_revisions_are_compared_for_a_framework_in_the_repository_or_a_repository_elsewhere(
    bench, cli, package, files, is_compared
):
    for time_s in (1, 2):
        name = commit(bench, bench.write(f"{package}/__init__.py", f"{time_s}")) if package else f"{time_s}" * 12
        sweep = make_sweep(bench.outputs, f"sweep{time_s}", [job(64)], measured=False)
        sweep.save(result(sweep, job(64), commit=name, files=files))
        three_nights(bench, sweep, time_s)
    assert (printed_command(cli)[:2] == ["ab", "--base"]) == is_compared


def test_export_and_report_take_patterns_and_an_exact_name_wins(nights, cli):
    assert len(json.loads(cli("export", "night*", "other", "night1")[1])) == 17
    make_sweep(nights.outputs, "night*", [job(8)])
    assert [each["sweep"] for each in json.loads(cli("export", "night*")[1])] == ["night*"]
    page = (nights.path / cli("report", "night[0-9]")[1].strip()).read_text()
    assert "1.50× slower between night4 and night5" in page and '"x0": 3.5' in page and "and 1 before" in page
    assert SweepFolder.find("night[0-9]", nights.outputs).name == "night8"
