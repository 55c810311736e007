"""Tests the user's own functions, workloads and interpreters."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import CUSTOM, EVERY_FRAMEWORK, by, numpy_only, warned

DOCS = Path(__file__).parent.parent / "docs"

OPS = """
import numpy as np
from sibling import SCALE

def right(size, dtype, shift=0):
    x = np.random.rand(size).astype(dtype)
    return lambda: {"y": x * SCALE + shift, "n": size}

def subtly_wrong(size, dtype, shift=0):
    step = right(size, dtype, shift)
    return lambda: {**step(), "y": step()["y"] * 1.001}

def goes_wrong_later(size, dtype, shift=0):
    step, calls = right(size, dtype, shift), []
    return lambda: (calls.append(0), {**step(), "y": step()["y"] + (len(calls) > 1)})[1]

def not_a_set_up(size):
    return np.ones(size)

def flops(size):
    return 2 * size
"""

LAZY = """
from tinygrad import GlobalCounters, Tensor

def add(size, device, dtype):
    x = Tensor.rand(size, device=device, dtype=dtype)  # This is left unrealised on purpose.
    def step():
        print(GlobalCounters.kernel_count)
        return [x + x]
    return step

def forgets_to_return(size):
    x = Tensor.rand(size)
    def step():
        x + x
    return step

def folds(size):
    x = Tensor.rand(size)
    return lambda: sum([1.0] * 100, x)
"""


def test_a_function_is_checked_against_its_reference(bench):
    bench.write("my ops/ops.py", OPS)
    bench.write("my ops/sibling.py", "SCALE = 3")
    names = ["right", "subtly_wrong", "goes_wrong_later", "not_a_set_up"]
    functions = ",".join(f"my ops/ops.py:{name}" for name in names)
    costs = ["workload.flops=my ops/ops.py:flops", "workload.bytes=4e3", "workload.args.shift=0.5"]
    results = bench.sweep(
        *CUSTOM, f"workload.function={functions}", "workload.reference=my ops/ops.py:right", *costs, status=1
    )
    assert [result["status"] for result in results] == ["ok", "wrong", "wrong", "failed"]
    assert results[0]["checked"] and (results[0]["metrics"]["flops"], results[0]["metrics"]["bytes"]) == (1024, 4000)
    assert "in iteration" in results[2]["reason"] and "must return what is to be timed" in results[3]["reason"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["workload.function=ops.py:rigth"], "Did you mean right?"),
        (["workload.function=ops.py"], "FILE.py:NAME"),
        (["workload.function=ops.py:right", "workload.args.shfit=1"], "Did you mean shift?"),
        (["workload.function=ops.py:needs"], "workload.args.depth"),
    ],
)
def test_a_mistake_about_a_function_is_found_without_running_its_file(cli, bench, args, words):
    bench.write("ops.py", OPS + "def needs(depth): pass\nraise SystemExit")
    status, _, stderr = cli(*CUSTOM, *args)
    assert status == 2 and words in stderr


def test_what_a_lazy_function_returns_is_run_every_time_and_dropped_work_is_noticed(bench):
    bench.write("ops.py", LAZY)
    functions = "workload.function=ops.py:add,ops.py:forgets_to_return,ops.py:folds"
    args = ["workload=custom", "framework=tinygrad", functions, "size=1024", "workload.flops=102400", "name=s"]
    add, forgets, folds = bench.sweep(*args, "measure.warmup=1", "measure.iters=5")
    assert (bench.outputs / f"s/logs/{add['task']['id']}.log").read_text().split() == list("012345")
    assert add["metrics"]["counted_flops"] == 1024  # Making the random numbers is not counted.
    assert warned(forgets, "ran no kernel") and warned(folds, "work was dropped")


def documented(page, name):
    """Returns the code block, on a page of the docs, whose first line is a comment that names this file."""
    return re.search(rf"```\w+\n(# {re.escape(name)}\b.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_documented_workload_runs_checked_on_every_framework(bench):
    for name in ("mine/workload/mlp.py", "mine/workload/mlp.yaml"):
        bench.write(name, documented("extending.md", name))
    assert len(documented("extending.md", "mine/workload/mlp.py").splitlines()) < 20
    results = bench.sweep("--config-dir", "mine", "workload=mlp", EVERY_FRAMEWORK, "size=small", "workload.batch=8")
    assert [(result["status"], result["checked"], result["task"]["options"]) for result in results] == [
        ("ok", True, {"batch": 8})
    ] * 4
    assert results[0]["metrics"]["counted_flops"] == results[0]["metrics"]["flops"]


def test_the_documented_function_runs_checked(bench):
    bench.write("ops.py", documented("extending.md", "ops.py"))
    args = ["workload=custom", "workload.function=ops.py:softmax", "workload.reference=ops.py:plain", "framework=torch"]
    assert all(result["checked"] for result in bench.sweep(*args, "size=64", "dtype=float32,bfloat16"))


def test_workers_run_under_another_interpreter_and_report_its_versions(bench):
    args = ["workload=mm,copy", "size=64", f"framework.python={numpy_only(bench.path)}"]
    results = by(bench.sweep(*args, "framework=auto,torch", "roofline=true"), "workload", "framework")
    for workload in ("mm", "copy"):
        assert results[workload, "numpy"]["environment"]["versions"] == {"numpy": "0.1.other"}
        assert (
            results[workload, "torch"]["status"] == "skipped"
            and "pip install torch" in results[workload, "torch"]["reason"]
        )
    assert results["mm", "numpy"]["metrics"]["threads_used"] == 1


def test_workers_are_spawned_where_forking_is_unsafe(bench):
    unforkable = """
from runner.backends.numpy import NumpyBackend
print("imported")
class B(NumpyBackend):
    can_fork = classmethod(lambda cls, task: False)
"""
    bench.write("mine/framework/unforkable.py", unforkable)
    bench.write("mine/framework/unforkable.yaml", "_target_: unforkable.B\n")
    (result,) = bench.sweep("--config-dir", "mine", "framework=unforkable", "size=8", "measure.rounds=2")
    assert result["checked"] and next(bench.outputs.glob("*/logs/*")).read_text() == "imported\n" * 2


def test_tinygrad_works_without_a_system_clang(bench):
    (bench.path / "bin").mkdir()
    (bench.path / "bin/cc").symlink_to(shutil.which("false"))
    bare = {"PATH": str(bench.path / "bin"), "CC": "cc", "CCACHE": "0"}
    (result,) = bench.sweep("framework=tinygrad", "workload=pw", "size=17", env=bare)
    assert result["checked"] and "clang-" in json.dumps(result["environment"]["variables"]["CC"])


def test_a_lazy_result_that_the_framework_cannot_compute_is_refused(bench):
    lazy = "def other():\n    from tinygrad import Tensor\n    return lambda: Tensor.ones(9) + 1\n"
    bench.write("ops.py", lazy + "def generator():\n    return lambda: (x for x in range(9))\n")
    other, generator = bench.sweep(*CUSTOM, "workload.function=ops.py:other,ops.py:generator", status=1)
    assert "Use framework=tinygrad" in other["reason"] and "lazy generator" in generator["reason"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("x, up, down)", "x, upp, down)", "Did you mean up?"),
        ("@dataclass(frozen=True)\n", "", "needs `@dataclass"),
        ("(self.batch, n)", "n", "A shape is a tuple"),
        ("flops(self, n)", "flops(self)", "TypeError"),
        ("    def flops", "    def validate(self, n): raise SystemExit('too odd')\n    def flops", "too odd"),
        ("    def flops", "    def __post_init__(self): raise SystemExit(0)\n    def flops", "sys.exit(0)"),
        ("return 16 *", "exit(3); 16 *", "sys.exit(3)"),
        ("from tensorbench", "raise SystemExit('needs X')\nfrom tensorbench", "needs X"),
    ],
)
def test_a_mistake_in_a_workload_class_is_found_before_anything_runs(cli, bench, old, new, words):
    bench.write("mine/workload/mlp.py", documented("extending.md", "mine/workload/mlp.py").replace(old, new))
    bench.write("mine/workload/mlp.yaml", documented("extending.md", "mine/workload/mlp.yaml"))
    status, _, stderr = cli("--config-dir", "mine", "workload=mlp")
    assert status == 2 and words in stderr


def test_a_file_that_parses_its_own_arguments_sees_none(bench):
    bench.write("ops.py", "import argparse\nargparse.ArgumentParser().parse_args()\ndef f(): return lambda: 0\n")
    assert bench.sweep(*CUSTOM, "workload.function=ops.py:f")[0]["status"] == "ok"
