"""A real Slurm of two nodes, whose arrays hold two jobs and whose second partition is hidden."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from conftest import BRIEF
from support import by, faulty_collective

pytestmark = pytest.mark.skipif(not shutil.which("slurmctld") or os.geteuid() != 0, reason="needs Slurm and root")
CLUSTER = {"NODES": "2", "SLURM_EXTRA": "MaxArraySize=2\nPartitionName=unseen Nodes=ALL Hidden=YES"}
LAUNCHER = "hydra/launcher=submitit_slurm"


def on_cluster(bench, script, *args):
    """In the script, "$@" is the sweep and $1 the command."""
    prefix = [Path(__file__).with_name("with-slurm"), "bash", "-ec", script, "bash"]
    return bench.run(*args, LAUNCHER, prefix=prefix, env=CLUSTER)


def logged_runs(bench):
    with sqlite3.connect(bench.outputs / "mlflow.db") as store:
        return sorted(each for each in store.execute("select status, lifecycle_stage from runs"))


OPS = """
import os, time
def f(size):
    assert size != 2
    if size == 3:
        os.system("scancel -s KILL -f ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; sleep 60")
    if size == 4 and "SLURM_RESTART_COUNT" not in os.environ:  # as when it is preempted
        open("requeue", "w").write("{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**os.environ))
        time.sleep(60)
    print(os.environ["SLURM_JOB_ID"])
    return lambda: 0
"""
SUITE = """
(until [ -s requeue ]; do sleep 0.1; done; scontrol requeue "$(cat requeue)"; sleep 1
 until scontrol update JobId="$(cat requeue)" StartTime=now 2>/dev/null; do sleep 0.5; done) &
SQUEUE_PARTITION=all SQUEUE_STATES=CF "$@" name=first size=4,3,2,1 hydra.launcher.partition=unseen || echo $? > status
# The submitter dies as soon as its jobs are queued. They run on, and `resume` does the rest.
"$@" name=orphan size=1,5 &
until [ -n "$(squeue --noheader --partition=all)" ]; do sleep 0.1; done
kill -9 $!
until [ -z "$(squeue --noheader)" ]; do sleep 0.2; done
"$1" export orphan > orphan.json
"$1" resume orphan
"""


def test_a_sweep_outlasts_failed_cancelled_and_requeued_jobs_and_its_submitter(bench):
    bench.write("ops.py", OPS)
    on_cluster(bench, SUITE, "workload=custom", "workload.function=ops.py:f", "framework=numpy", "device=cpu", *BRIEF)
    requeued, cancelled, failed, ok = bench.export("first")
    assert (bench.path / "status").read_text() == "1\n"
    assert (requeued["status"], ok["status"]) == ("ok", "ok") and ok["host"] in ("n1", "n2")
    assert requeued["details"]["restarts"] == 1
    assert (bench.outputs / f"first/logs/{ok['task']['id']}.log").read_text().strip().isdigit()
    assert failed["status"] == "failed" and "AssertionError" in failed["reason"]
    assert cancelled["status"] == "failed"
    assert [each["status"] for each in json.loads((bench.path / "orphan.json").read_text())] == ["ok", "ok"]
    assert logged_runs(bench) == [("FAILED", "active")] * 2 + [("FINISHED", "active")] * 4


def test_a_collective_spans_two_nodes_and_names_a_rank_of_the_second(bench, tasks):
    args = [*faulty_collective(bench), "workload.fault=none,dies,hangs", "workload.culprit=3", "workload.ranks=2"]
    args += [*BRIEF, "measure.rounds=2", "timeout=12", "tracking.enabled=false", "hydra.launcher.nodes=2"]
    on_cluster(bench, '"$@" || echo $? > status; while pgrep -f "boot[.]py"; do sleep 0.2; done', *args)
    assert (bench.path / "status").read_text() == "1\n"
    results = by(bench.export(), "fault")
    whole = results["none"]
    assert (whole["checked"], whole["task"]["nodes"], whole["metrics"]["rounds"]) == (True, 2, 2)
    assert (whole["mechanism"], whole["details"]["hosts"]) == ("gloo, 4 ranks on 2 nodes", ["n1", "n2"])
    assert whole["metrics"]["bus_gbps"] == pytest.approx(1.5 * whole["metrics"]["gbps"])
    assert results["dies"]["reason"].startswith("rank 3 on n2: the worker was killed")
    assert results["hangs"]["reason"].startswith("rank 3 on n2: it hung")
    one, two = (tasks("workload=collective", LAUNCHER, f"hydra.launcher.nodes={n}")[0] for n in (1, 2))
    assert one["id"] != two["id"] and two["nodes"] == "2"


HOSTS = """
"$@" 'hosts=n[1-3]' 2> unknown || echo $? >> statuses
scontrol update NodeName=n2 State=DRAIN Reason=test
"$@" hosts=n2,n1 name=fleet > first || echo $? >> statuses
scontrol update NodeName=n2 State=RESUME
until [ "$(sinfo --noheader --nodes=n2 --partition=all --format=%T)" = idle ]; do sleep 0.2; done
"$1" resume fleet > second
"$@" 'hosts=n[1-2]' name=again tracking.enabled=false
# Its job is still queued when the host is drained.
until [ -z "$(squeue --noheader)" ]; do sleep 0.1; done
sbatch --nodelist=n2 --exclusive --wrap "sleep 100"
"$@" hosts=n2 device=cpu threads=1 name=lost tracking.enabled=false > lost &
until [ -n "$(squeue --noheader --format=%j | grep -v wrap)" ]; do sleep 0.1; done
scontrol update NodeName=n2 State=DRAIN Reason=test
wait $! || echo $? >> statuses
"""


def test_hosts_gathers_a_result_from_each_and_one_that_is_out_of_service_holds_nothing_up(bench):
    on_cluster(bench, HOSTS, "workload=pw,mm", "size=8", "framework=numpy", "accept=true", *BRIEF[:3])
    assert (bench.path / "statuses").read_text().split() == ["2", "1", "1"]
    assert "n3, which Slurm does not know" in (bench.path / "unknown").read_text()
    first, second = ((bench.path / name).read_text() for name in ("first", "second"))
    assert "Slurm has n2 as drained" in first and "1 of 2 machines are sound. NOT sound: n2" in first
    assert "\n2 of 2 machines are sound: 4 tasks on 2 cpu devices came out right; too few" in second
    assert ["Slurm has n2 as drain" in result["reason"] for result in bench.export("lost")] == [True] * 2
    for name in ("fleet", "again"):
        found = sorted((each["task"]["workload"], each["host"], each["status"]) for each in bench.export(name))
        assert found == [(workload, host, "ok") for workload in ("mm", "pw") for host in ("n1", "n2")]
    assert logged_runs(bench) == [("FINISHED", "active")] * 4
