"""Every device of a machine: their pairs, all of them at once, and suite=node."""

import signal

import pytest
from conftest import BRIEF
from support import by, processes_in, wait_until

from runner.core.task import Job, Task
from runner.engine.peak_size import with_common_sizes

QUICK_NODE = [
    "suite=node",
    "framework=torch",
    "device=cpu",
    "size=small",
    "workload.repeat=20",
    "measure.duration=null",
]
# NumPy, with three devices.
SEVERAL = """
import os, time
from runner.backends.numpy import NumpyBackend
class Several(NumpyBackend):
    accelerators = ("npu",)
    count_devices = classmethod(lambda cls, kind: 3)
def record(size):
    log = os.open(f"calls {os.getpid()}", os.O_WRONLY | os.O_CREAT)
    return lambda: (os.write(log, b"%f " % time.time()), time.sleep(0.01))[1]
"""


@pytest.fixture
def together(bench):
    bench.write("mine/framework/several.py", SEVERAL)
    bench.write("mine/framework/several.yaml", "_target_: several.py:Several\n")
    args = ["--config-dir", "mine", "framework=several", "device=npu:all", "device.together=true", "workload=custom"]
    return [*args, "workload.function=mine/framework/several.py:record"]


def test_every_pair_of_tinygrads_cpu_devices_is_a_matrix(bench, tasks):
    results = bench.sweep(
        "workload=copy", "workload.peer=all", "workload.devices=3", "framework=tinygrad", "device=cpu"
    )
    pairs = by(results, "sender", "peer")
    assert set(pairs) == {(None, 1), (None, 2), (1, 0), (1, 2), (2, 0), (2, 1)} and all(r["checked"] for r in results)
    _, heading, *rows = bench.last.stdout.partition("GB/s between cpu devices")[2].splitlines()[:5]
    assert heading.split() == ["from", "to", "0", "to", "1", "to", "2"]
    assert [row.split().index("-") for row in rows] == [1, 2, 3]
    assert float(rows[2].split()[2]) == pytest.approx(pairs[2, 1]["metrics"]["gbps"], rel=0.01)
    routes = tasks("workload=copy", "workload.route=h2d,p2p", "workload.peer=all", "device=cpu")
    assert [each["workload.route"] for each in routes] == ["h2d", "p2p", "p2p"]


def test_on_accelerators_the_sender_is_the_tasks_device_and_a_collective_takes_them_all(together, tasks):
    pairs = tasks(*together[:4], "workload=copy", "workload.peer=all")
    assert [(each["device"], each["workload.peer"]) for each in pairs][1:3] == [("npu", "2"), ("npu:1", "0")]
    assert len(pairs) == 6 and [each["workload.ranks"] for each in tasks(*together[:4], "workload=collective")] == ["3"]


def test_together_the_devices_work_at_the_same_moment_and_resume_keeps_the_company(bench, together):
    def overlap():
        paths = list(bench.path.glob("calls *"))
        spans = [[float(each) for each in path.read_text().split()][-20:] for path in paths]
        for path in paths:
            path.unlink()
        return len(spans), max(each[0] for each in spans) < min(each[-1] for each in spans)

    first = bench.sweep(*together, "measure.iters=20", "measure.warmup=0")
    assert [each["task"]["together"] for each in first] == [True] * 3 and overlap() == (3, True)
    next(bench.outputs.glob(f"*/results/{first[1]['task']['id']}.json")).unlink()
    bench.run("resume")
    assert overlap() == (3, True) and bench.export()[::2] == first[::2] and bench.export()[1]["status"] == "ok"


def test_ctrl_c_keeps_the_burn_in_of_every_device(bench, together):
    with bench.start(*together, "measure.duration=1h", *BRIEF, "tracking.enabled=false") as sweep:
        assert any(" left" in line for line in sweep.stderr)
        sweep.send_signal(signal.SIGINT)
        sweep.communicate(timeout=100)
    assert sweep.returncode == 130
    assert ["stopped_after_s" in each["details"] for each in bench.export()] == [True] * 3
    wait_until(lambda: not processes_in(bench.path))


def test_a_slow_device_gets_the_size_of_its_siblings():
    def chose(index, size, model="H100"):
        sizes = [{"size": each, "options": {}} for each in (1, 2, 4)]
        return Job(Task("mm", "torch", f"cuda:{index}", size), "", "", larger=sizes, hardware=model)

    jobs = with_common_sizes([chose(0, 4), chose(1, 2), chose(2, 4), chose(3, 1, "T4")])
    assert [job.task.size for job in jobs] == [4, 4, 4, 1] and not any(job.larger for job in jobs)


def test_suite_node_ends_in_a_verdict_on_the_machine(bench):
    results = bench.sweep(*QUICK_NODE)
    labels = ", ".join(each["label"] for each in results if each["status"] == "ok")
    assert all(word in labels for word in ("matmul float32", "link h2d", "peers", "all-reduce", "integrity", "burn-in"))
    assert " is sound: " in bench.last.stdout.splitlines()[-1] and "GB/s between cpu" in bench.last.stdout
    bench.sweep(*QUICK_NODE, "workload=integrity", "workload.inject=1", status=1)
    assert bench.last.stdout.endswith("is NOT sound: integrity on cpu is wrong.\n")


def test_a_suite_includes_others_but_not_itself_and_hosts_needs_slurm(bench, cli, tasks):
    bench.write("mine/suite/both.yaml", "include: Quick\nblocks: [{workload: softmax}]")
    bench.write("mine/suite/loop.yaml", "include: loop")
    assert (
        len(tasks("-cd", "mine", "suite=both", "framework=numpy")) == len(tasks("suite=quick", "framework=numpy")) + 1
    )
    assert "loop would include itself" in cli("-cd", "mine", "suite=loop")[2]
    for asked in ("hosts=node[01-20]", "hydra.launcher.nodes=2"):
        assert "hydra/launcher=submitit_slurm" in cli(asked)[2]
    assert [each["size"] for each in tasks("+hosts=8,16", "size=${hosts}")] == ["8", "16"]  # the user's own key
