"""The habits that people bring from other Hydra applications."""

import json
import re
import shutil
import subprocess

import pytest
import yaml
from conftest import BRIEF, COMMAND
from mlflow_support import runs
from support import CUSTOM

ONE = ["framework=numpy", "size=8"]

PROJECT = {
    "train.yaml": """
defaults: [config, _self_, {paths: default}, {hydra: default}, {experiment: null}]
task_name: train
tags: [dev, first try]
""",
    "paths/default.yaml": """
root_dir: ${oc.env:PROJECT_ROOT}
log_dir: ${paths.root_dir}/logs/
output_dir: ${hydra:runtime.output_dir}
work_dir: ${hydra:runtime.cwd}
""",
    "hydra/default.yaml": """
defaults:
  - override hydra_logging: colorlog
  - override job_logging: colorlog
run:
  dir: ${paths.log_dir}/${task_name}/runs/${now:%Y-%m-%d}_${now:%H-%M-%S}
sweep:
  dir: ${paths.log_dir}/${task_name}/multiruns/${now:%Y-%m-%d}_${now:%H-%M-%S}
  subdir: ${hydra.job.num}
job_logging:
  handlers:
    file:
      filename: ${hydra.runtime.output_dir}/${task_name}.log
""",
}

LOGGING = """
import logging, os
import sibling

def f(size, out="."):
    logging.getLogger("ops").info("set up %s in %s", size, os.getcwd())
    open(os.path.join(out, "mark"), "w").write(str(size))
    return lambda: 0

def late():
    import other_sibling
    return lambda: 0
"""

CALLBACK = """
import json
from hydra.experimental.callback import Callback

class Diary(Callback):
    def __init__(self, path):
        self.note = lambda *words: print(json.dumps(words), file=open(path, "a"))

    def on_run_start(self, config, **_): self.note("run")
    def on_run_end(self, config, **_): self.note("run over")
    def on_multirun_start(self, config, **_): self.note("multirun", config.hydra.sweep.dir)
    def on_multirun_end(self, config, **_): self.note("multirun over"); raise SystemExit("bye")
    def on_job_start(self, config, **_): self.note("start", config.size, config.hydra.job.num)
    def on_job_end(self, config, job_return, **_):
        fine = job_return.status.name == "COMPLETED"
        status = fine and job_return.return_value["status"]
        self.note("end", job_return.cfg.size, status, "size=2" in job_return.overrides)
"""


def write_ops(bench):
    for name, text in (("ops.py", LOGGING), ("sibling.py", ""), ("other_sibling.py", "")):
        bench.write(name, text)


def test_a_projects_own_hydra_config_drops_in(bench):
    for name, text in PROJECT.items():
        bench.write(f"configs/{name}", text)
    write_ops(bench)
    bench.env["PROJECT_ROOT"] = str(bench.path)
    args = [
        "-cd",
        "configs",
        "-cn",
        "train",
        *CUSTOM,
        "workload.function=ops.py:f",
        "workload.args.out=${paths.output_dir}",
    ]
    bench.sweep(*args, "size=1")
    (single,) = bench.path.glob("logs/train/runs/*")
    assert "[ops][INFO] - set up 1" in (log := (single / "train.log").read_text()) and "[1/1] custom" in log
    assert re.search(r"\[.*tensorbench.*INFO.*\[1/1\]", bench.last.stderr) and "INFO" not in bench.last.stdout

    results = bench.sweep(*args, "size=1,2", "tracking.enabled=true")
    (multi,) = bench.path.glob("logs/train/multiruns/*")
    assert [(multi / f"{number}/mark").read_text() for number in (0, 1)] == ["1", "2"]
    assert "set up 2" in (multi / "1/train.log").read_text() and results[0]["sweep"].startswith(multi.name)
    assert all(run.data.tags.items() >= {("dev", "true"), ("first try", "true")} for run in runs(bench.outputs))
    assert "size=1,2" in yaml.safe_load((multi / ".hydra/overrides.yaml").read_text())
    assert yaml.safe_load((multi / ".hydra/config.yaml").read_text())["task_name"] == "train"
    assert yaml.safe_load((multi / ".hydra/hydra.yaml").read_text())["hydra"]["sweep"]["dir"] == str(multi)


def test_a_placed_sweep_is_found_by_the_other_commands_and_never_overwritten(bench):
    bench.sweep(*ONE, "hydra.run.dir=runs/a/first", "tracking.enabled=true")
    bench.sweep(*ONE, "size=8,16", "hydra.run.dir=runs/b/first", "hydra.output_subdir=null")
    bench.sweep(*ONE, "hydra.sweep.dir=runs/c", "name=third", "hydra.output_subdir=conf")
    assert [len(bench.export(name)) for name in ("first", "first_2", "third", "runs/b/first")] == [1, 2, 1, 2]
    assert [path.parent.name for path in sorted(bench.path.glob("runs/**/hydra.yaml"))] == [".hydra", "conf"]
    assert "in use" in bench.run(*ONE, "hydra.run.dir=runs/a/first", status=2).stderr

    for name in ("runs", "outputs"):
        shutil.move(bench.path / name, bench.write("moved/.keep", "").parent)
    bench.run("sync", "moved/runs/c")
    assert {run.data.tags["sweep"] for run in runs(bench.path / "moved/outputs")} == {"first", "third"}
    bench.run("resume", "first_2", "--output-dir", "moved/outputs")
    assert not list(bench.path.glob("moved/runs/**/mlflow.db"))


def test_a_folder_that_was_made_beforehand_is_filled_and_its_name_can_be_used_again(bench):
    for _ in range(2):
        shutil.rmtree(bench.path / "out", ignore_errors=True)
        (bench.path / "out").mkdir(mode=0o700)
        assert bench.sweep(*ONE, "hydra.run.dir=out", "name=ci")[0]["sweep"] == "ci"
        assert (bench.path / "out").stat().st_mode & 0o777 == 0o700 and not list(bench.path.glob("out/*.tmp"))


def test_asking_hydra_for_no_folder_leaves_the_working_directory_clean(bench):
    bench.sweep(*ONE, "hydra.run.dir=.", "hydra.output_subdir=null", "hydra/job_logging=disabled")
    assert {path.name for path in bench.path.iterdir()} == {".locks", "outputs"} and "[1/1]" in bench.last.stderr


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_chdir_runs_each_job_in_its_own_folder(bench, launcher):
    write_ops(bench)
    args = [
        *CUSTOM,
        "workload.function=ops.py:f",
        "workload.reference=null",
        "size=1,2",
        "hydra.job.chdir=true",
        "name=s",
    ]
    subdir = ["hydra.sweep.subdir=${hydra.job.num}-${size}", "hydra/job_logging=colorlog", f"hydra/launcher={launcher}"]
    bench.sweep(*args, *subdir)
    for name in ("0-1", "1-2"):
        folder = bench.outputs / "s" / name
        assert (folder / "mark").read_text() == name[-1] and f"in {folder}" in (folder / "tensorbench.log").read_text()
    assert not list(bench.path.glob("*.log"))
    assert bench.sweep(*CUSTOM, "workload.function=ops.py:late", "hydra.job.chdir=true")[0]["status"] == "ok"


def test_untouched_logging_is_left_to_the_users_code(bench):
    own = "import logging\nlogging.basicConfig(filename='own.log')\nlogging.error('mine')\nf = lambda: int\n"
    bench.write("ops.py", own)
    bench.sweep(*CUSTOM, "workload.function=ops.py:f")
    assert "mine" in (bench.path / "own.log").read_text()


def test_callbacks_hear_of_the_sweep_and_of_each_task(bench):
    bench.write("diary.py", CALLBACK)
    bench.write("ops.py", "def f(size):\n    assert size == 1\n    return int\n")
    args = [*CUSTOM, "workload.function=ops.py:f", "+hydra.callbacks.d={_target_:diary.Diary,path:notes}"]
    bench.sweep(*args, "size=1,2", "name=s", status=1)
    assert "on_multirun_end of hydra.callbacks.d called sys.exit" in bench.last.stderr
    bench.sweep(*args, "size=1")
    assert [json.loads(line) for line in (bench.path / "notes").read_text().splitlines()] == [
        ["multirun", str(bench.outputs / "s")],
        *(["start", 1, 0], ["end", 1, "ok", False], ["start", 2, 1], ["end", 2, False, True]),
        ["multirun over"],
        *(["run"], ["start", 1, 0], ["end", 1, "ok", False], ["run over"]),
    ]
    assert "does not call hydra.callbacks (d)" in bench.run("resume", "s", status=1).stderr


def test_hydras_own_callbacks_work(bench):
    given = [
        f"+hydra.callbacks.{name}._target_=hydra.experimental.callbacks.{name}Callback"
        for name in ("LogJobReturn", "PickleJobInfo")
    ]
    bench.sweep(*ONE, *given, "name=s")
    assert "Succeeded with return value" in bench.last.stderr and "warning: on_" not in bench.last.stderr
    assert (bench.outputs / "s/.hydra/job_return.pickle").exists()


def test_each_job_has_its_number_and_its_overrides(tasks):
    found = tasks("size=8,16", "seed=${hydra:job.num}", "env.N=${hydra.job.id}", "env.NAME=${hydra:job.name}")
    assert [(each.get("seed"), each["env.N"], each["env.NAME"]) for each in found] == [
        (None, "0", "tensorbench"),
        ("1", "1", "tensorbench"),
    ]
    assert tasks("+n_a=4", "+which=n_a", "+unused=${n_a}", "size='${${which}}'", "seed=${unused}")[0]["size"] == "4"
    left_out = "hydra.job.config.override_dirname.exclude_keys=[env.D,dry_run]"
    assert (
        tasks("size=8", "dtype=half", "env.D=${hydra:job.override_dirname}", left_out)[0]["env.D"]
        == "'\"dtype=half,size=8\"'"
    )


@pytest.fixture
def experiments(bench):
    for name, text in {
        "a": "hydra: {sweeper: {params: {size: '32,64'}}}",
        "b": "hydra: {sweeper: {params: {size: '96,128'}}, job: {env_set: {WHO: b}}}",
        "c": "defaults: [{override /workload: mha}]\nsize: 48\nhydra: {job: {chdir: true}}",
        "d": "size: 56\nname: d",
        "batched": "hydra: {sweeper: {max_batch_size: 2}}",
        "placed": "hydra: {sweep: {dir: there}}",
    }.items():
        bench.write(f"conf/experiment/{name}.yaml", f"# @package _global_\n{text}")
    return ["--config-dir", "conf"]


def test_each_swept_experiment_brings_its_own_tasks(tasks, cli, experiments):
    def found(*args):
        return [(each["size"], each.get("env.WHO")) for each in tasks(*experiments, *args)]

    a, b = [("32", None), ("64", None)], [("96", "b"), ("128", "b")]
    assert found("+experiment=a,b") == a + b and found("+experiment=b,a") == b + a
    assert found("+experiment=a,c", "workload.heads=2") == [*a, ("48", None)]
    assert [size for size, _ in found("seed=1,2", "+experiment=c,d")] == ["48", "56"] * 2
    assert "name holds for the whole sweep" in cli(*experiments, "+experiment=a,d", "dry_run=true")[2]
    assert "max_tasks=3" in cli(*experiments, "+experiment=a,b", "max_tasks=3")[2]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["+experiment=batched"], "hydra.sweeper.max_batch_size is not supported"),
        (["+experiment=a,batched"], "hydra.sweeper.max_batch_size is not supported"),
        (["+experiment=a,placed"], "hydra.sweep.dir is set by a file that only some"),
        (["suite=s"], "hydra.sweeper.params is set by a file that only some"),
    ],
)
def test_what_cannot_work_is_refused_by_name_in_yaml_too(cli, bench, experiments, args, words):
    bench.write("conf/suite/s.yaml", "blocks: [{+experiment: [a, b]}]")
    status, _, stderr = cli(*experiments, *args)
    assert status == 2 and words in stderr


def listed(cli, *args):
    status, stdout, stderr = cli(*args, "dry_run=true", "--format", "json")
    assert status == 0, stderr
    return json.loads(stdout)


@pytest.mark.parametrize("label", ["1.10", "q (fused)", "größe, 007", "[fast] path", "it's 5% & <b>", "a=b"])
def test_a_label_is_text_and_no_part_of_the_id(cli, label):
    ((plain,), (labelled,)) = listed(cli, "+n=8", "size=${n}"), listed(cli, "+n=8", "size=${n}", f"label={label}")
    assert (plain["label"], labelled["label"], labelled["task"]) == (None, label, plain["task"])


def test_a_task_given_twice_has_both_labels_in_every_output(bench):
    bench.write(
        "mine/suite/s.yaml",
        """blocks:
        - {size: 8, label: "k, v", tags: {team: x, status: mine}}
        - {size: 8, label: q}
        - {size: 16, label: "up ${size}"}
        """,
    )
    results = bench.sweep("--config-dir", "mine", "suite=s", "framework=numpy", "tracking.enabled=true", "name=s")
    assert [each["label"] for each in results] == ["k, v, q", "up 16"]
    shown = [bench.last.stdout, bench.last.stderr, bench.run("compare", "s", "s").stdout]
    shown += [bench.run("export", "--format", each).stdout for each in ("csv", "markdown")]
    shown += [bench.run("report", "-o", "/dev/stdout").stdout, str([run.info.run_name for run in runs(bench.outputs)])]
    assert all("k, v, q" in each and "up 16" in each for each in shown)
    tags = runs(bench.outputs)[0].data.tags
    assert tags.items() >= {("label", "k, v, q"), ("team", "x"), ("status", "ok"), ("user.status", "mine")}


def test_a_key_or_group_of_the_users_keeps_its_meaning(tasks, bench):
    assert [each["size"] for each in tasks("+label=4,6", "size=${label}")] == ["4", "6"]
    bench.write("mine/tags/big.yaml", "n: 64")
    bench.write("mine/tags/small.yaml", "n: 8")
    bench.write("mine/own.yaml", "defaults: [_self_, config]\nlabel: {k: 3}")
    found = tasks(
        "-cd", "mine", "-cn", "own", "+tags=big,small", "size=${tags.n}", "workload.k=${label.k}", "label.k=5"
    )
    assert [(each["size"], each["workload.k"]) for each in found] == [("64", "5"), ("8", "5")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ex", ["expect.", "export"]),
        ("workload=m", ["workload=mha", "workload=mm", "workload=mm_pw", "workload=module"]),
        ("size=1,2 device=cuda:1 workload=copy workload.ro", ["workload.route="]),
        ("--config-dir mine suite=ni", ["suite=night"]),
        ("ab fram", ["framework.", "framework="]),
        ("ab workload=mm --a framework=torch --b framework=pa", ["framework=paddle"]),
        ("ab --thr", ["--threshold"]),
        ("record trace.json --po", ["--portable"]),
        ("export ", ["nightly"]),
        ("compare nightly n", ["nightly"]),
        ("export --format m", ["markdown"]),
        ("resume --output-dir elsewhere ", []),
    ],
)
def test_completion(cli, bench, monkeypatch, line, expected):
    from test_table import ok, store, task

    for name in ("nightly", "$(touch x)"):
        store(bench.outputs, name, [ok(task())])
    bench.write("mine/suite/night.yaml", "blocks: [{size: 1}]")
    monkeypatch.setenv("COMP_LINE", f"tensorbench {line}")
    status, stdout, stderr = cli("-sc", "query=bash")
    assert (status, sorted(stdout.split()), stderr) == (0, expected, "")


def test_completion_installs_in_bash(bench):
    script = f"""eval "$({COMMAND[0]} -sc install=bash)"
    COMP_LINE="{COMMAND[0]} ab workload=of" COMP_CWORD=2 hydra_bash_completion; echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], cwd=bench.path, text=True) == "workload=offload\n"


def test_a_sweep_prints_its_table_in_another_format(bench):
    assert json.loads(bench.run(*ONE, *BRIEF, "tracking.enabled=false", "--format", "json").stdout) == bench.export()
    assert "| ok |" in bench.run("resume", "--format", "markdown").stdout
