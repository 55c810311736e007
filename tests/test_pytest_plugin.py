"""The `bench` fixture, in a user's own pytest."""

import json
import subprocess
import sys

import pytest
from mlflow_support import runs

TESTS = """
import numpy as np, pytest, tensorbench

def counted(name, function):
    def step(x):
        open("calls", "a").write(name)
        return function(x)
    return step

@pytest.mark.parametrize("n", [8, 16])
def test_twice(bench, n):
    assert bench.measure(counted("m", np.sqrt), np.ones(n)).metrics["time_s"] > 0
    bench.measure(counted("n", np.sqrt), np.ones(n), label="again")

def test_ab(bench):
    assert bench.ab(counted("a", np.exp), counted("b", np.exp), np.ones(8), max_time=0).checked

def test_wrong(bench):
    bench.measure(np.exp, np.ones(8), reference=np.sqrt)

def test_skips(bench):
    def lacking(): raise tensorbench.Skip("no moon")
    bench.measure(lacking)
"""


def run_pytest(bench, *args, status=1):
    bench.write("test_mine.py", TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *args]
    done = subprocess.run(command, cwd=bench.path, env=bench.env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_runs_measurements_are_one_sweep_labelled_by_test(bench):
    shown = run_pytest(bench, "--tensorbench", "name=first", "--tensorbench", "tags=[ci]")
    assert "1 failed, 3 passed, 1 skipped" in shown and "exp is wrong: " in shown
    summary = shown.partition("= tensorbench =")[2]
    assert "test_mine.py::test_twice[16] again" in summary and "verdict" in summary and "outputs/first" in summary
    names = ["twice[8]", "twice[8] again", "twice[16]", "twice[16] again", "ab", "ab", "wrong"]
    assert [each["label"] for each in bench.export()] == [f"test_mine.py::test_{name}" for name in names]
    assert [run.data.tags["ci"] for run in runs(bench.outputs)] == ["true"] * 7
    assert "<pre>pytest " in bench.run("report", "-o", "/dev/stdout").stdout

    run_pytest(bench, "-n", "2", "--tensorbench=name=second", "--tensorbench=tracking.enabled=false")
    rows = json.loads(bench.run("compare", "first", "second", "--format", "json", status=1).stdout)
    assert rows[-1]["verdict"] == "broken"
    assert [row["ratio"] is not None for row in rows] == [True] * 6 + [False]


def test_disabled_it_calls_each_function_once_and_still_checks(bench):
    shown = run_pytest(bench, "--tensorbench-disable")
    assert "1 failed, 3 passed" in shown and "= tensorbench =" not in shown
    assert (bench.path / "calls").read_text() == "mnmnab" and not bench.outputs.exists()


@pytest.mark.parametrize(("given", "words"), [("nmae=x", "Did you mean name?"), ("size=8", "does not apply")])
def test_a_mistake_is_found_before_any_test_runs(bench, given, words):
    assert words in run_pytest(bench, "--tensorbench", given, status=4) and not (bench.path / "calls").exists()


def test_a_run_without_the_fixture_stores_nothing(bench):
    run_pytest(bench, "-k", "nothing_matches", status=5)
    assert not bench.outputs.exists()


def test_a_project_may_have_a_runner_of_its_own(bench):
    bench.write("runner.py", "go = True")
    bench.write("test_own.py", "import runner\ndef test_own(): assert runner.go")
    assert "1 passed" in run_pytest(bench, "test_own.py", status=0)
    assert "runner.py hides tensorbench's own" in run_pytest(bench, "-k", "test_ab")


INTERRUPTED = """
import multiprocessing, os, signal, time
import numpy as np

def test_first(bench):
    bench.measure(np.sqrt, np.ones(8))
    child = multiprocessing.get_context("fork").Process(target=lambda: os.kill(os.getpid(), signal.SIGTERM))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGTERM

def test_second(bench):
    bench.measure(np.sqrt, np.ones(8))
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)

def test_third(bench):
    bench.measure(np.sqrt, np.ones(8))
"""


def test_sigterm_keeps_what_was_measured(bench):
    bench.write("test_stopped.py", INTERRUPTED)
    shown = run_pytest(bench, "test_stopped.py", "--tensorbench=tracking.enabled=false", status=143)
    assert "1 passed" in shown and "failed" not in shown
    assert [result["label"] for result in bench.export()] == [f"test_stopped.py::test_{n}" for n in ("first", "second")]
