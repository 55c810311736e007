"""`compare` on stored sweeps with known times, and `ab` on live ones."""

import itertools
import json
import sqlite3
from dataclasses import replace
from statistics import geometric_mean

import pytest
from support import CUSTOM, RECORDING, recorded

from runner.core.result import Result, Round
from runner.core.task import Job, Task
from runner.storage.folder import Manifest, SweepFolder

STEADY = [1.0, 1.002, 0.998, 1.001]
NOISY = [1.0, 1.3, 0.8, 0.95]
QUIET = ["roofline=false", "threads=1", "--format", "json"]


def store(bench, name, rows, reference_s=1.0, version="1", **fields):
    """`rows` gives each size its rounds' times, or a status."""
    tasks = {size: replace(Task("mm", "torch", "cpu", size), **fields) for size in rows}
    folder = SweepFolder.create(
        bench.outputs, name, Manifest([], "", {}), [Job(task, "", "") for task in tasks.values()]
    )
    for size, times in rows.items():
        result = Result(name, "host", tasks[size], "ok", environment={"versions": {"torch": version}})
        if isinstance(times, str):
            folder.save(replace(result, status=times, reason="because"))
        else:
            metrics = {"time_s": geometric_mean(times), "reference_s": reference_s}
            folder.save(replace(result, metrics=metrics, rounds=[Round([each]) for each in times]))


def scaled(times, factor):
    return [each * factor for each in times]


def test_compare_gives_each_verdict_and_says_what_differs(bench, cli):
    store(bench, "old", {1: STEADY, 2: STEADY, 3: STEADY, 4: NOISY, 5: STEADY, 6: STEADY, 7: STEADY, 9: [1.0]})
    new = {1: scaled(STEADY, 1.5), 2: scaled(STEADY, 0.5), 3: STEADY, 4: scaled(NOISY, 1.2), 5: "wrong", 6: "skipped"}
    store(bench, "new", {**new, 8: STEADY, 9: [5.0]}, version="2")
    status, stdout, stderr = cli("compare", "old", "new", "--format", "json")
    rows = json.loads(stdout)
    expected = ["slower", "faster", "same", "inconclusive", "broken", "missing", "missing", "inconclusive", "missing"]
    assert status == 1 and [row["verdict"] for row in rows] == expected
    assert rows[0]["ratio_lo"] < rows[0]["ratio"] == pytest.approx(1.5) and rows[6]["b"] is rows[8]["a"] is None
    assert "versions.torch: 1 → 2" in stderr and "tensorbench ab" in stderr
    assert "1 slower, 1 faster, 1 same, 2 inconclusive, 1 broken, 3 missing" in cli("compare", "old", "new")[1]
    assert cli("compare", "old", "new", "--fail-on", "none")[0] == 0
    assert cli("compare", "old", "new", "--fail-on", "slower", "--threshold", "60%")[0] == 0
    assert cli("compare", "old", "new", "--threshold", "10")[0] == 2


def test_a_machine_that_changed_speed_widens_the_interval_and_leaves_the_ratio(bench, cli):
    store(bench, "old", {1: STEADY})
    store(bench, "new", {1: scaled(STEADY, 1.3)}, reference_s=1.3)
    status, stdout, stderr = cli("compare", "old", "new", "--format", "json")
    (row,) = json.loads(stdout)
    assert (status, row["verdict"], row["ratio"]) == (0, "inconclusive", pytest.approx(1.3))
    assert "the machine itself changed speed" in stderr


def test_tasks_match_across_interpreters_and_ignored_fields(bench, cli):
    store(bench, "old", {1: STEADY})
    store(bench, "python", {1: STEADY}, python="/other/python")
    store(bench, "paddle", {1: STEADY}, framework="paddle", env={"A": "1"})
    assert cli("compare", "old", "python")[0] == 0
    status, _, stderr = cli("compare", "old", "paddle")
    assert status == 1 and "nothing could be compared" in stderr
    assert cli("compare", "old", "paddle", "--ignore", "framework,env.A")[0] == 0
    assert "Did you mean framework?" in cli("compare", "old", "paddle", "--ignore", "framwork")[2]


def test_ab_sides_take_turns_and_are_stored_and_logged(bench):
    bench.write("ops.py", RECORDING)
    shared = [*CUSTOM, "workload.function=ops.py:record", "measure.rounds=4", "measure.iters=4", "measure.warmup=0"]
    sides = ["--a", "size=1", "--a", "workload.args.pause=0.01", "--b", "size=2", "--b", "workload.args.pause=0.2"]
    (row,) = json.loads(bench.run("ab", *shared, *sides, *QUIET, status=1).stdout)
    a, b = bench.export()
    assert (row["verdict"], row["a"], row["b"]) == ("slower", a["task"], b["task"])
    assert row["ratio"] == pytest.approx(b["metrics"]["time_s"] / a["metrics"]["time_s"])
    assert "".join(str(call[0]) for call in recorded(bench)) == ("12211221" + "21122112") * 2
    assert all(first[3] <= second[2] for first, second in itertools.pairwise(recorded(bench)))
    assert len({call[1] for call in recorded(bench)}) == 8
    with sqlite3.connect(bench.outputs / "mlflow.db") as database:
        assert database.execute("select count(*) from runs").fetchone() == (2,)


def test_ab_takes_identical_sides_sweeps_shared_keys_and_stops_once_it_is_clear(bench):
    args = ["framework=numpy", "size=8,16", "measure.time=0.01", "measure.max_time=100", "tracking.enabled=false"]
    rows = json.loads(bench.run("ab", *args, "--a", "seed=0", "--b", "seed=0", "--threshold", "900%", *QUIET).stdout)
    assert [(row["verdict"], row["a"] == row["b"]) for row in rows] == [("same", True)] * 2
    assert [(each["side"], each["checked"]) for each in bench.export()] == [("a", True), ("b", True)] * 2
    assert all(each["metrics"]["rounds"] < 20 for each in bench.export())


def test_a_fast_wrong_kernel_is_broken_even_when_the_fault_is_in_a_sibling_module(bench):
    for version, factor in (("old", 2), ("new", 2.01), ("same", 2)):
        bench.write(
            f"{version}/ops.py",
            "import numpy, kernel\ndef f(size):\n    x = numpy.random.rand(size)\n    return lambda: kernel.run(x)\n",
        )
        bench.write(f"{version}/kernel.py", f"run = lambda x: x * {factor}")

    def verdict(version, status):
        sides = ["--a", "workload.function=old/ops.py:f", "--b", f"workload.function={version}/ops.py:f"]
        args = [*CUSTOM, "measure.rounds=2", "tracking.enabled=false", *sides, *QUIET]
        done = bench.run("ab", *args, "--fail-on", "broken", status=status)  # Noise may make B slower.
        return json.loads(done.stdout)[0]["verdict"], [(each["status"], each["checked"]) for each in bench.export()]

    assert verdict("new", status=1) == ("broken", [("ok", False), ("wrong", True)])
    bench.write("new/kernel.py", "run = lambda x: None")
    assert verdict("new", status=1)[0] == "broken"
    assert verdict("same", status=0)[1] == [("ok", False), ("ok", True)]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--a", "size=1,2"], "one value"),
        (["--b", "name=x"], "both sides"),
        (["size=1,2", "--a", "size=3"], "a side cannot set it"),
    ],
)
def test_a_mistake_in_ab_is_found_before_measuring(cli, args, words):
    status, _, stderr = cli("ab", *args)
    assert status == 2 and words in stderr
