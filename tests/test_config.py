"""From a command line to tasks, and from a mistake to one clear message."""

import subprocess
import sys

import pytest
import yaml

from runner.backends.catalog import CONF_DIR
from runner.config.points import WORKLOAD_KEYS
from runner.config.values.coercion import build
from runner.config.values.schema import SWEEP_KEYS, MeasureConfig, SweepConfig
from runner.core.loading import load


def column(tasks, key):
    return [task.get(key) for task in tasks]


def test_the_default_is_one_matmul_on_the_first_installed_framework(tasks, bench):
    (task,) = tasks()
    assert (task["workload"], task["framework"], task["size"], task["dtype"]) == ("mm", "torch", "512", "float32")
    assert not bench.outputs.exists()


def test_the_first_override_is_the_outermost_loop_wherever_m_stands(tasks):
    expected = [("1", "torch"), ("1", "numpy"), ("2", "torch"), ("2", "numpy")]
    for args in (["-m", "size=1,2", "framework=torch,numpy"], ["size=1,2", "-m", "framework=torch,numpy"]):
        assert [(task["size"], task["framework"]) for task in tasks(*args)] == expected


def test_an_option_applies_to_the_workloads_that_have_it(tasks):
    found = tasks("workload=pw,mm", "workload.op=add,mul_add")
    assert list(zip(column(found, "workload"), column(found, "workload.op"), strict=True)) == [
        ("pw", "add"),
        ("pw", "mul_add"),
        ("mm", None),
    ]


def test_a_point_given_twice_runs_once(tasks):
    assert len(tasks("size=512,medium,5.12e2", "workload.m=null,512", "dtype=fp32,float32", "device=cpu,cpu:0")) == 1


def test_the_id_follows_the_work_and_not_how_long_it_is_measured(tasks):
    def id_of(*args):
        return tasks("device=cpu", "threads=1", *args)[0]["id"]

    assert id_of() == "83cf8a2e317a"  # stored sweeps are matched by it
    assert id_of("measure.time=9", "measure.rounds=7", "timeout=5", "output_dir=elsewhere") == id_of()
    changes = ["size=8", "dtype=half", "tf32=true", "seed=1", "env.A=1", "measure.cache=cold", "measure.sync=each"]
    changes += ["mode=compiled", "workload.layout=nt", "threads=2", "framework=numpy", "device=cuda"]
    assert len({id_of(), *map(id_of, changes)}) == len(changes) + 1


def test_a_custom_task_has_one_id_however_its_file_is_spelt(tasks, bench):
    path = bench.write("my ops/é.py", "def f(): pass")
    spellings = ["my ops/é.py:f", "./my ops/é.py:f", f"{path}:f", "'my ops/é.py:f'"]
    assert len({tasks("workload=custom", f"workload.function={each}")[0]["id"] for each in spellings}) == 1


@pytest.mark.parametrize(
    ("args", "key", "expected"),
    [
        (["device=cuda:1,gpu,CUDA:2"], "device", ["cuda:1", "cuda", "cuda:2"]),
        (["device=cuda", "device.index=0,3"], "device", ["cuda", "cuda:3"]),
        (["device=cpu", "device.index=all"], "device", ["cpu"]),
        (["dtype=half,BF16,double"], "dtype", ["float16", "bfloat16", "float64"]),
        (["Framework=PyTorch,paddlepaddle"], "framework", ["torch", "paddle"]),
        (["framework=installed"], "framework", ["torch", "tinygrad", "paddle", "numpy", "jax"]),
        (["workload=glob([cop*,o*,pw,mm],exclude=m*)"], "workload", ["copy", "offload", "pw"]),
        (["size=range(2,7,2)"], "size", ["2", "4", "6"]),
        (["size=sort(3,1,2)"], "size", ["1", "2", "3"]),
        (["size=1", "++size=2"], "size", ["2"]),
        (["workload=pw", "size='2 MB',2x3", "dtype=half"], "size", ["1048576", "6"]),
        (["env.V=1.10,007,true"], "env.V", ["1.10", "007", "true"]),
        (["env.V=,null", "+N=4", "size=${N}"], "env.V", ["", None]),
        (["env.V='0,1'"], "env.V", ["'\"0,1\"'"]),
        (["+hydra.job.env_set.V=1"], "env.V", ["1"]),
        (["+hydra.sweeper.params.size='4,8'"], "size", ["4", "8"]),
        (["size=small,7", "workload.k=3", "workload.m=${size}"], "workload.m", ["128", "7"]),
        (["+n=4,6", "size=${n}"], "size", ["4", "6"]),
        (["env.WHO=${workload.name}-${oc.env:NO_SUCH_VARIABLE,x}"], "env.WHO", ["mm-x"]),
        (
            ["mode=eager,compiled", "framework.compile.mode=max-autotune"],
            "framework.compile.mode",
            [None, "max-autotune"],
        ),
    ],
)
def test_spellings(tasks, args, key, expected):
    assert column(tasks(*args), key) == expected


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["sizee=4"], "Did you mean size?"),
        (["+sizee=4"], "nothing refers to it"),
        (["measure.round=3"], "Did you mean measure.rounds?"),
        (["workload.batch=3"], "Choose from workload.chain, workload.k"),
        (["workload.n=3"], "Choose from"),
        (["heads=3"], "is written workload.heads"),
        (["szie=3"], "Did you mean size?"),
        (["--config-dir", "x" * 300], "too long"),
        (["suite=" + "x" * 300], "xxx"),
        (["--config-dir", "~nobody-has-this-name"], "no such folder"),
        (["rounds=3"], "Did you mean measure.rounds?"),
        (["workload=pw,mm", "workload.heads=2"], "no option of workload=pw,mm"),
        (["workload=pw", "workload.op=sub"], "add, add_square, mul_add"),
        (["workload=mmm"], "Did you mean mm?"),
        (["framework=mlx"], "no framework=mlx"),
        (["dtype=int4"], "float32, float16"),
        (["size=64,0"], "size=0"),
        (["size=-4"], "at least 1"),
        (["size=2XB"], "size=2XB"),
        (["size=2MB"], "plain number"),
        (["size=2^20"], "size=1048576"),
        (["size=1,024"], "leading zero"),
        (["size=64,"], "empty value"),
        (["workload=mha", "size=100"], "Try size=96 or size=104."),
        (["workload=glob(z*)"], "matches nothing"),
        (["size=range(5,5)"], "matches nothing"),
        (["size=interval(1,5)"], "range()"),
        (["size=range(1,1000000000)"], "999,999,999 tasks"),
        (["size=shuffle(range(1,1000000000))"], "max_tasks"),
        (["size=1,2,3", "max_tasks=2"], "max_tasks=2"),
        (["suite=quick", "workload=integrity"], "matches nothing"),
        (["workload=custom"], "workload.function"),
        (["workload=custom", "workload.function=none.py:f"], "cannot read none.py"),
        (["workload=integrity", "workload.repeat=2", "workload.inject=9"], "at most 8"),
        (["workload.chain=true", "workload.k=3"], "square"),
        (["threads=0"], "at least 1"),
        (["measure.time=nan"], "a number"),
        (["device=cuda:x"], "device.index=x"),
        (["expect.speed.min=1"], "no metric"),
        (["expect.gbps=1"], "expect.gbps.min"),
        (["framework.compile.mode=x"], "mode=compiled"),
        (["framework.python=/no/python"], "not an interpreter"),
        (["strict=true,false"], "whole sweep"),
        (["name=../up"], "inside output_dir"),
        (["name=/abs"], "inside output_dir"),
        (["name=mlflow.db"], "MLflow"),
        (["size=${nothing}"], "nothing"),
        (["exprot"], "Did you mean export?"),
        (["--frob"], "--frob"),
        (["--config-dir", "absent"], "no such folder"),
        (["--run", "size=1,2"], "one task"),
        (["hydra.sweeper.max_batch_size=2"], "hydra.sweeper.max_batch_size is not supported"),
        (["-m", "hydra.sweep.subdir=../x"], "within the sweep's folder"),
        (["-m", "hydra.sweep.subdir=results"], "within the sweep's folder"),
        (["hydra.run.dir=''"], "hydra.run.dir is empty"),
        (["hydra.run.dir=/"], "Hydra's folder"),
        (["name=${hydra:runtime.output_dir}"], "only if hydra.run.dir"),
        (["+hydra.callbacks.x._target_=no.Such"], "hydra.callbacks.x"),
        (["hydra/launcher=none"], "hydra/launcher"),
    ],
)
def test_a_mistake_is_one_message_and_nothing_is_written(cli, bench, args, words):
    status, stdout, stderr = cli(*args)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert stderr.startswith("error: ") and words in stderr
    assert not bench.outputs.exists()


@pytest.mark.parametrize("args", [["workload=mha", "size=64,100"], ["suite=quick", "device=cpu", "dry_run=true"]])
def test_resolving_loads_neither_mlflow_nor_a_framework(bench, args):
    script = "import sys; from runner.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, *args], cwd=bench.path, text=True).split()
    assert "hydra" in modules and not {"mlflow", "torch", "tinygrad", "paddle"} & set(modules)


def test_help_opens_with_examples(cli):
    status, stdout, _ = cli("--help")
    assert status == 0 and stdout.startswith("Examples:") and "workload: attention, " in stdout
    assert "route: h2d" in cli("workload=copy", "--help")[1]


def test_cfg_shows_the_first_point(cli):
    _, stdout, _ = cli("-m", "workload=pw,mm", "workload.op=mul_add", "device=cuda:1", "name=1.10", "--cfg", "job")
    shown = yaml.safe_load(stdout)
    assert (shown["workload"]["op"], shown["device"]["index"], shown["name"]) == ("mul_add", 1, "1.10")
    assert "BasicLauncher" in cli("--cfg", "hydra", "-p", "hydra.launcher")[1]
    assert "workload/pw" in cli("workload=pw", "--info", "defaults")[1]


def test_a_users_primary_config_and_groups_compose(tasks, bench):
    bench.write("mine/nightly.yaml", "defaults: [config, {override workload: pw}, _self_]\ndtype: float64\n")
    bench.write("mine/experiment/tiny.yaml", "# @package _global_\ndefaults: [{override /workload: mha}]\nsize: 8\n")
    (task,) = tasks("--config-dir", "mine", "--config-name", "nightly")
    assert (task["workload"], task["dtype"]) == ("pw", "float64")
    (task,) = tasks("--config-dir", "mine", "+experiment=tiny", "workload.heads=2")
    assert (task["workload"], task["size"], task["workload.heads"]) == ("mha", "8", "2")


@pytest.mark.parametrize("path", sorted(CONF_DIR.glob("workload/*.yaml")), ids=lambda path: path.stem)
def test_a_workloads_yaml_lists_every_option_with_its_default(path):
    data = yaml.safe_load(path.read_bytes())
    assert {key: value for key, value in data.items() if key not in WORKLOAD_KEYS} == vars(load(data["_target_"])())
    named_sizes = [] if load(data["_target_"]).size_unit == "none" else ["small", "medium", "large", "huge"]
    assert list(data.get("sizes", []))[:4] == named_sizes


def test_the_primary_yaml_agrees_with_the_schema():
    data = yaml.safe_load((CONF_DIR / "config.yaml").read_bytes())
    assert build(SweepConfig, {key: data[key] for key in SWEEP_KEYS}) == SweepConfig()
    assert data["measure"] == vars(MeasureConfig())


def test_an_option_that_no_route_uses_is_pointed_out(cli):
    assert "workload.peer has no effect" in cli("workload=copy", "workload.peer=1", "dry_run=true")[2]
    assert "no effect" not in cli("workload=copy", "workload.peer=1", "workload.route=h2d,p2p", "dry_run=true")[2]


@pytest.mark.parametrize(
    ("args", "ignored"),
    [
        (["measure.duration=5"], []),
        (["measure.iters=3", "measure.rounds=2"], []),
        (["measure.duration=5", "measure.iters=null"], []),
        (["measure.duration=5", "measure.iters=3", "size=8,16"], ["measure.iters"]),
        (["measure.duration=5", "measure.iters=3", "measure.rounds=2"], ["measure.iters", "measure.rounds"]),
        (["measure.duration=5", "--config-name", "counted"], ["measure.rounds"]),
        (["measure.duration=5", "suite=apart"], ["measure.iters"]),
        (["suite=apart"], []),
    ],
)
def test_a_count_that_measure_duration_replaces_is_pointed_out(cli, bench, args, ignored):
    bench.write("mine/counted.yaml", "defaults: [config, _self_]\nmeasure: {rounds: 2}\n")
    bench.write("mine/suite/apart.yaml", "blocks: [{size: 8, measure.iters: 3}, {size: 16, measure.duration: 5}]\n")
    status, _, stderr = cli("--config-dir", "mine", *args, "dry_run=true")
    warnings = [line.partition(",")[0] for line in stderr.splitlines()]
    assert status == 0
    assert warnings == [f"warning: {key} has no effect on a task with measure.duration" for key in ignored]
