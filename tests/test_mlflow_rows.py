"""What makes a run's row distinct, readable and repeatable."""

import json
import shlex
import shutil

import pytest
from conftest import BRIEF
from mlflow_support import job, make_sweep, mirror, result, runs

from runner.config import flags, repeating
from runner.config.sweep import Sweep
from runner.storage.folder import Manifest, SweepFolder


def by_sweep(outputs):
    found = {}
    for run in runs(outputs):
        found.setdefault(run.data.tags["sweep"], []).append(run.info.status)
    return found


def test_a_run_has_a_readable_time_its_named_size_and_the_command_that_repeats_it(bench):
    bench.run(
        "workload=pw", "framework=numpy", "size=small", "dtype=half", "workload.op=mul_add", "tags.rate=5", *BRIEF
    )
    ((first,), (run,)) = bench.export(), runs(bench.outputs)
    tags, metrics = run.data.tags, run.data.metrics
    assert run.info.run_name.startswith("pw numpy 16384 float16") and run.info.run_name.endswith("op=mul_add")
    assert metrics["time_s"] == first["metrics"]["time_s"] == pytest.approx(metrics["time_us"] / 1e6, rel=1e-3)
    assert tags["time"].endswith("s") and (tags["size_name"], tags["rate"]) == ("small", "5")
    assert tags["command"] in tags["mlflow.note.content"]
    (again,) = json.loads(bench.run(*shlex.split(tags["command"])[1:], "dry_run=true", "--format", "json").stdout)
    assert again["task"] == first["task"]


@pytest.mark.parametrize(
    "line",
    [
        "suite=classic",
        "suite=llm llm.phase=decode passes=both mode=compiled framework.compile.dynamic=false",
        "workload=copy,offload workload.route=p2p,bidir measure.sync=batch,each workload.pinned=false tf32=true",
        "-cd mine workload=gemv workload.m=null,3 measure.cache=cold seed=4",
        """workload=custom workload.function='my ops.py:f' "env.A='0,1'" env.B=007 "env.C='it\\'s'" """,
        """workload=custom workload.function='my ops.py:f' "workload.args.x='true',1.5,'\\${HOME}',null,[1,'2']" """,
    ],
)
def test_the_command_of_any_task_resolves_to_that_task(bench, cli, line):
    def jobs(words):
        given = flags.parse([*words, "framework=torch", "device=cpu", "threads=1"])
        return Sweep(flags.sources(given), given.overrides).jobs()

    bench.write("my ops.py", "def f(x=0): ...")
    bench.write("mine/workload/gemv.yaml", "defaults: [mm, _self_]\nm: 1\n")
    originals = jobs(words := shlex.split(line))[:8]
    assert originals
    for original in originals:
        (again,) = jobs(shlex.split(repeating.command(original, Manifest(words, ".", {})))[1:])
        assert (again.task, again.measure) == (original.task, original.measure)


def test_a_copy_has_runs_of_its_own_and_a_renamed_sweep_keeps_them(tmp_path):
    mirror(make_sweep(tmp_path, "first"))
    copy = SweepFolder(shutil.copytree(tmp_path / "first", tmp_path / "it's a copy"))
    copy.save(result(copy, job(64), "wrong"))
    assert mirror(copy) == mirror(copy) == mirror(SweepFolder((tmp_path / "first").rename(tmp_path / "moved"))) == []
    assert by_sweep(tmp_path) == {"moved": ["FINISHED"] * 2, "it's a copy": ["FAILED", "FINISHED"]}


def test_the_latest_sweep_of_a_name_has_it_and_the_earlier_keeps_its_runs(tmp_path):
    mirror(old := make_sweep(tmp_path, "it's"))
    old.path.rename(aside := tmp_path / "aside")
    mirror(new := make_sweep(tmp_path, "it's", [job(8)]))
    expected = {"it's": ["FINISHED"], f"it's ({old.manifest.uid[:6]})": ["FINISHED"] * 2}
    assert by_sweep(tmp_path) == expected
    shutil.rmtree(new.path)
    mirror(SweepFolder(aside.rename(old.path)))
    assert by_sweep(tmp_path) == expected
