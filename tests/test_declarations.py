"""Tests that what a workload declares reaches the results, and that task ids survive new fields and options."""

import re
from dataclasses import dataclass
from pathlib import Path

from runner.backends.catalog import CONF_DIR
from runner.core.task import Task

SCALE = """
from dataclasses import dataclass
from tensorbench import Workload, option

@dataclass(frozen=True)
class Scale(Workload):
    factor: int = 2
    %s
    size_unit = "bytes"
    def shapes(self, n): return {"x": (n,)}
    def flops(self, n): return n
    def step(self, x): return x * self.factor
"""
SCALE_ARGS = ["--config-dir", "mine", "workload=scale", "framework=numpy", "size=1KB"]


def test_a_field_that_comes_later_leaves_the_id_alone_at_its_default():
    @dataclass(frozen=True)
    class Later(Task):
        later: str = "usual"

    point = ("mm", "torch", "cpu", 8)
    assert Later(*point).id == Task(*point).id != Later(*point, later="other").id


def test_an_added_option_leaves_the_id_alone_and_a_setting_is_ranked(bench):
    bench.write("mine/workload/scale.yaml", "_target_: scale.py:Scale")
    bench.write("mine/workload/scale.py", SCALE % "")
    (before,) = bench.sweep(*SCALE_ARGS)
    bench.write("mine/workload/scale.py", SCALE % "tile: int = option(8, setting=True, added=True)")
    usual, other = bench.sweep(*SCALE_ARGS, "workload.tile=8,16")
    assert usual["task"] == before["task"] and other["task"]["options"] == {"factor": 2, "tile": 16}
    assert "size=1KiB" in bench.last.stdout and "vs best" in bench.last.stdout
    assert [line.split()[0] for line in bench.last.stdout.splitlines()[4:6]] == ["8", "16"]
    bench.sweep(*SCALE_ARGS, "workload.factor=2,3")
    assert "vs best" not in bench.last.stdout


def test_nothing_outside_workloads_tests_a_workloads_name():
    names = "|".join(path.stem for path in CONF_DIR.glob("workload/*.yaml"))
    package = Path(__file__).parent.parent / "runner"
    for path in [*package.rglob("*.py"), *package.rglob("*.j2")]:
        source = re.sub(r"\bfor \w+ in\b", "", path.read_text())  # A loop over names is not a comparison with one.
        assert not re.search(rf'(==|!=| in) [(\[{{]?"({names})"', source), path
