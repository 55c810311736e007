"""What a sweep, `ab` and `tune` share between a command line and its tasks, and what `tune` leaves behind."""

import json
import os
import shlex

import pytest

from runner.storage.folder import SweepFolder

QUICK = ["measure.iters=1", "measure.warmup=1", "measure.rounds=1", "roofline=false", "tracking.enabled=false"]
KERNEL = ["workload=kernel", "framework=numpy", "workload.inputs=t.py:make", "workload.function=t.py:mine"]
# The setting that wins is the one that does not sleep. While a file called `stop` exists, size 9 stops the command.
TUNABLE = """
import os, signal, time, numpy as np
def make(size): return np.random.rand(size)
def mine(x, tile=None, width=None, shape=None):
    if len(x) == 9 and os.path.exists("stop"):
        os.kill(int(open("stop").read()), signal.SIGTERM)
        time.sleep(60)
    is_best = tile == "128,64" and width in (None, "32") and shape in (None, {"a": [1, "2"]})
    time.sleep(0 if is_best and os.environ.get("V", "1.10") == "1.10" else 0.05)
    return x * 2
"""


@pytest.mark.parametrize("command", [[], ["ab", "--b", "threads=1"], ["tune", "--over", "threads=1,2"]])
def test_every_command_warns_once_of_an_override_without_effect(cli, command):
    status, _, stderr = cli(*command, "workload=copy", "framework=numpy", "size=1KB", "workload.peer=1", "dry_run=true")
    assert status == 0 and stderr.count("workload.peer has no effect") == 1


def test_points_that_merge_keep_profile_and_accept(bench):
    (result,) = bench.sweep("workload=mm", "framework=torch", "size=8", "profile=false,true", "accept=false,true")
    assert result["details"]["operators"] and result["accept"]


def test_the_overrides_that_tune_prints_give_its_winner_again(bench, tasks):
    bench.write("t.py", TUNABLE)
    over = ["workload.args.tile='64,64','128,64'", "workload.args.width='32'", "env.V=1.10,1.1"]
    over.append("workload.args.shape={a:[1,'2']}")
    table = bench.run("tune", *KERNEL, "size=8", *QUICK, *(word for text in over for word in ("--over", text))).stdout
    (winner,) = [result for result in bench.export() if result["details"].get("tuned") == "best"]
    assert winner["task"]["options"]["args"] == {"tile": "128,64", "width": "32", "shape": {"a": [1, "2"]}}
    assert winner["task"]["env"] == {"V": "1.10"}
    printed = [word for word in shlex.split(table.splitlines()[1]) if word.startswith(("workload.args.", "env."))]
    assert [task["id"] for task in tasks(*KERNEL, "size=8", *printed)] == [winner["task"]["id"]]


def test_a_stopped_tune_goes_on_tuning_when_it_is_resumed(bench):
    bench.write("t.py", TUNABLE)
    with bench.start("tune", *KERNEL, "size=8,9", *QUICK, "--over", "workload.args.tile='64,64','128,64'") as tune:
        bench.write("stop", str(tune.pid))
        tune.communicate(timeout=120)
    before = [result.status for result in SweepFolder.find(None, bench.outputs).results()]
    assert (tune.returncode, before) == (143, ["ok", "ok", "pending", "pending"])
    os.unlink(bench.path / "stop")
    done = bench.run("resume", "--format", "json")
    assert [result["details"].get("tuned") for result in json.loads(done.stdout)] == [None, "best"] * 2
    assert done.stderr.count("""'workload.args.tile="128,64"'""") == 2
