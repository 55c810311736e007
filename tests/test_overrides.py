"""Values and tasks, written as overrides and parsed again."""

import json
import shlex
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from runner.cli.dry_run import list_tasks
from runner.config import repeating
from runner.config.composition.composer import Sources
from runner.config.expansion import Expansion
from runner.config.sweep import Sweep
from runner.config.values.axes import parse_override
from runner.config.values.keywords import as_arguments
from runner.config.values.overrides import override
from runner.storage.folder import Manifest

HERE = ["framework=torch", "device=cpu", "threads=1"]
CUSTOM = ["workload=custom", "workload.function=my öps.py:f"]
KERNEL = ["workload=kernel", "workload.function=my öps.py:f", "workload.inputs=my öps.py:f", "workload.mutates=[0,1]"]
BUILT_IN = [
    ["workload=mm", "workload.m=3", "workload.layout=nt", "passes=both", "measure.cache=cold"],
    ["workload=pw", "size=2MB", "dtype=half", "workload.op=mul_add", "measure.sync=each"],
    ["workload=copy", "workload.pinned=false", "measure.sync=batch", "seed=4"],
    ["workload=attention", "workload.causal=false", "tf32=true"],
]

AWKWARD = ["", " ", "32", "1.10", ".5", "1e3", "007", "1_0", "true", "Null", "inf", "???", "é", "range(3)", "${size}"]
AWKWARD += [",", "'", '"', "\\", "${", "}", "[", "]", "(", ":", "=", "-", "~", "*", "#", "$x", "\n", "a", "a.b"]
texts = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=4).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=5
)
names = st.sampled_from(["x", "Tile", "größe", "triton.cudagraphs", "a b"])
mappings = st.dictionaries(names, values, max_size=3)


@pytest.fixture
def sweep_of(bench, cli):
    """Makes a `Sweep` in a folder that has a user's function, a workload and a group."""
    bench.write("my öps.py", "def f(**args): ...")
    bench.write("mine/workload/strict.yaml", "defaults: [custom, _self_]\ntolerance: 0.5\n")
    bench.write("mine/experiment/1.yaml", "# @package _global_\nseed: 1")
    return lambda *words: Sweep(Sources("mine"), [*HERE, *words])


@pytest.fixture
def job_of(sweep_of):
    """Resolves overrides to their one job. All calls share one `Composer`, since composing takes most of the time."""
    sweep = sweep_of()

    def resolve(words):
        expansion = Expansion(sweep.composer, [parse_override(word) for word in words], [])
        ((_, point, occurrence),) = expansion.points()
        (job,) = sweep._jobs(expansion, point, occurrence)
        return job

    return resolve


def same_json(a, b):
    """Unlike ==, tells 1 from 1.0 and from True."""
    return json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.sampled_from([CUSTOM, KERNEL] * 2 + BUILT_IN), mappings, mappings, st.dictionaries(names, texts, max_size=2))
@example(CUSTOM, {"a": "128,64", "b": "32", "c": None, "d": {}, "e": {"k": [1, "2"]}}, {}, {"V": "1.10", "W": "null"})
@example(KERNEL, {"x": [{"é": "\\${x}", "1": ""}]}, {"options": {"triton.cudagraphs": True}}, {"V": "a\\", "W": " "})
def test_any_task_written_as_overrides_parses_to_the_same_task(job_of, capsys, workload, args, compile, env):
    has_args = workload in (CUSTOM, KERNEL)
    words = [*HERE, *workload, "mode=compiled", override("framework.compile", compile), override("env", env)]
    job = job_of([*words, override("workload.args", args)] if has_args else words)
    assert same_json([job.task.compile, job.task.env], [compile, env])
    assert not has_args or same_json(job.task.options["args"], args)

    list_tasks([job])
    for line in (capsys.readouterr().out, repeating.command(job, Manifest([], ".", {}))):
        assert job_of(shlex.split(line)[1:]).task.id == job.task.id, line


@pytest.mark.parametrize("text", ["1.10", "null", "a, b", "q (fused)", '"a\\"', "${size}"])
def test_text_keys_keep_their_text(sweep_of, cli, text):
    sweep = sweep_of(override("tracking.experiment", text), override("label", text))
    assert sweep.settings.tracking.experiment == sweep.jobs()[0].label == text
    line = cli(override("label", text), "dry_run=true")[1]
    assert cli(*shlex.split(line)[1:], "dry_run=true")[1] == line


@pytest.mark.parametrize("suite", ["classic", "peak", "llm"])
def test_the_dry_run_of_a_built_in_suite_lists_overrides_that_run_each_task(cli, job_of, suite):
    status, stdout, _ = cli(f"suite={suite}", *HERE, *(["size=64"] if suite == "peak" else []), "dry_run=true")
    assert status == 0
    for key, *words in map(shlex.split, stdout.splitlines()):
        assert job_of([word for word in words if not word.startswith("label=")]).key == key


def test_an_ordinary_line_has_only_the_quotes_that_it_needs(cli, sweep_of):
    line = cli(*HERE, *KERNEL, "env.V=1.10", "workload.args.t='128,64'", "label=a b", "dry_run=true")[1]
    assert line.split(maxsplit=1)[1] == (
        "workload=kernel framework=torch device=cpu size=512 dtype=float32 threads=1 measure.sync=each "
        "workload.inputs='my öps.py:f' workload.function='my öps.py:f' workload.mutates=[0,1] "
        "workload.args.t='\"128,64\"' env.V=1.10 label='a b'\n"
    )


def test_null_is_written_where_the_users_yaml_has_another_default(cli, sweep_of):
    line = cli("-cd", "mine", *HERE, *CUSTOM, "workload=strict", "workload.tolerance=null", "dry_run=true")[1]
    assert cli("-cd", "mine", *shlex.split(line)[1:], "dry_run=true")[1] == line


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        ("workload.args.x='128,64','32',32,1.10,null", ["128,64", "32", 32, 1.1, None]),
        ("workload.args.x={a:1,b.c:'2'},[1,'2'],${size}", [{"a": 1, "b.c": "2"}, [1, "2"], 512]),
        ("workload.Tolerance=1", [1.0]),
        ("env.V=1.10,007,null", ["1.10", "007", None]),
        ("threads=2,all", [2, "all"]),
        ("tf32=yes,false", [True, False]),
        ("device=cuda:1", ["cuda:1"]),
    ],
)
def test_the_values_of_a_point_have_the_types_that_the_task_got(sweep_of, job_of, axis, expected):
    sweep, key = sweep_of(*CUSTOM, axis), axis.partition("=")[0]
    jobs = sweep.jobs()
    assert same_json([sweep.values_of(job)[key] for job in jobs], expected)
    for job in jobs:
        written = [override(name, value) for name, value in sweep.values_of(job).items()]
        assert job_of(written).task == job_of(sweep.overrides_of(job)).task == job.task


def test_the_overrides_of_a_point_keep_their_prefixes_and_leave_out_what_its_workload_lacks(sweep_of):
    sweep = sweep_of("workload=pw,mm", "workload.k=${n}", "+n=4", "+experiment=1", "~env.A", "name=x")
    pw, mm = sweep.jobs()
    assert sweep.overrides_of(pw) == [*HERE, "workload=pw", "+n=4", "+experiment=1", "~env.A"]
    assert list(sweep.values_of(mm).items())[4:] == [("workload.k", 4), ("n", 4), ("experiment", "1"), ("env.A", None)]
    assert [job.task for job in sweep_of(*sweep.overrides_of(mm)).jobs()] == [mm.task]


def test_keywords_may_sweep_mappings_with_any_keys(sweep_of):
    words = as_arguments({"workload": {"args": {"x": [{"é 1": "${size}"}, "a,b"]}}, "tags": {"größe": 1}})
    jobs = sweep_of(*CUSTOM, *words).jobs()
    assert [job.task.options["args"]["x"] for job in jobs] == [{"é 1": 512}, "a,b"] and jobs[0].tags == {"größe": "1"}


def test_writing_overrides_loads_neither_hydra_nor_omegaconf():
    script = "import sys, runner.config.repeating; print(*sys.modules)"
    assert not {"hydra", "omegaconf"} & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
