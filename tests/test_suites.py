import itertools
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.config.composition.composer import Sources
from runner.config.sweep import Sweep

CLEAN = """\
blocks:
  - workload: mm
    size: [1, 2]
    dtype: float16
    measure.cache: cold
  - workload: copy
    size: 1MB
    workload.route: [h2d, d2h]
"""
MINE = ["--config-dir", "mine", "suite=s"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        ("# café\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN.replace("\n", "  # a note\n"),
        CLEAN.replace("[1, 2]", "1,2"),
        CLEAN.replace("[1, 2]", "'1, 2'"),
        CLEAN.replace("[1, 2]", "['1', \"2\"]"),
        CLEAN.replace("[1, 2]", "range(1,3)"),
        CLEAN.replace("[1, 2]", "\n      - 1\n      - 2.0"),
        CLEAN.upper(),
        CLEAN.replace("float16", "half").replace("1MB", "1 mib"),
        CLEAN.replace("measure.cache: cold", "measure: {cache: cold}"),
        "_base: &base {workload: mm, size: 9}\n" + CLEAN.replace("workload: mm", "<<: *base"),
    ],
)
def test_ordinary_spellings_give_the_same_tasks(tasks, bench, text):
    bench.write("mine/suite/s.yaml", CLEAN)
    expected = tasks(*MINE)
    assert [task["size"] for task in expected] == ["1", "2", "1048576", "1048576"]
    bench.write("mine/suite/s.yaml", text)
    assert tasks(*MINE) == expected


@pytest.mark.parametrize("command", [[], ["ab", "--b", "seed=1"]])
def test_a_suite_that_is_not_unicode_loads_with_one_warning(cli, bench, command):
    text = "blocks:\n  - {workload: mm, size: 8, label: 矩阵}\n"
    path = bench.write("mine/suite/s.yaml", text.encode("gbk"))
    status, stdout, stderr = cli(*command, *MINE, "dry_run=true")
    assert status == 0 and "size=8" in stdout
    assert stderr.count("warning") == 1 and f"{path} is not UTF-8" in stderr and "Save it as UTF-8" in stderr
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        bench.write("mine/suite/s.yaml", text.encode(encoding))
        status, stdout, stderr = cli(*command, *MINE, "dry_run=true")
        assert (status, stderr) == (0, "") and "label=矩阵" in stdout


LAUGHS = "_a0: &a0 [1, 1]\n" + "".join(f"_a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)) + CLEAN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("    dtype", "\tdtype"), "line 4: a tab"),
        (CLEAN.replace("dtype: float16", "size: 3"), "line 4: duplicate key size, already on line 3"),
        (CLEAN.replace("dtype: float16", "Size: 3"), "line 4: duplicate key size"),
        (CLEAN.replace("dtype", "dtpye"), "line 4: unknown key dtpye. Did you mean dtype?"),
        (CLEAN.replace("workload.route", "workload.rout"), "line 8: workload.rout is no option"),
        (CLEAN.replace("d2h", "d2x"), "line 8: workload.route=d2x"),
        (CLEAN.replace("1MB", "2XB"), "line 7: "),
        (CLEAN.replace("[1, 2]", "[1,024]"), "line 3: size=1,024 has a value with a leading zero"),
        (CLEAN.replace("[1, 2]", "[]"), "line 3: size is an empty list"),
        (CLEAN.replace("dtype: float16", "name: x"), "line 4: name holds for the whole sweep"),
        (CLEAN.replace("blocks", "block"), "line 1: unknown key block"),
        ("blocks:\n  - {workload: mm, size: 1,2}\n", "line 2: 2 has no value. Inside braces"),
        ("", "has no blocks"),
        ("blocks: &all\n  - size: *all\n", "without end"),
        (LAUGHS, "expands too far"),
        ("blocks: " + "[" * 20 + "]" * 20, "expands too far"),
        (CLEAN + "#" * 2**21, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_gets_the_file_the_place_and_the_fix(cli, bench, text, words):
    bench.write("mine/suite/s.yaml", text)
    status, _, stderr = cli(*MINE)
    assert status == 2 and "mine/suite/s.yaml" in stderr and words in stderr


@pytest.mark.parametrize("shape", ['"%s"', "[%s]"])
@pytest.mark.parametrize(
    "args", [[], ["--cfg", "job", "--resolve"], ["name=${a9}"], ["hydra.run.dir=${a9}"], ["hydra.job.name=${a9}"]]
)
def test_interpolations_that_expand_without_end_are_refused(cli, bench, shape, args):
    use = "${a%d}" if shape[0] == '"' else "'${a%d}',"
    lines = [f"a{n + 1}: {shape % (use % n * 9)}" for n in range(9)]
    bench.write("mine/laughs.yaml", "\n".join(["defaults: [config, _self_]", "a0: ha", *lines, "env: {X: '${a9}'}"]))
    status, _, stderr = cli("--config-dir", "mine", "--config-name", "laughs", *args)
    assert status == 2 and stderr.count("\n") == 1 and ("expand too far" in stderr or shape == "[%s]")


def test_a_few_interpolations_of_a_long_text_are_refused(cli, bench):
    lines = ["defaults: [config, _self_]", f"a: {'x' * 100_000}", "b: " + "${a}" * 5, "label: " + "${b}" * 5]
    bench.write("mine/long.yaml", "\n".join(lines))
    status, _, stderr = cli("--config-dir", "mine", "--config-name", "long", "dry_run=true")
    assert status == 2 and "expand too far" in stderr


def test_the_command_line_picks_blocks_and_replaces_values(tasks, bench):
    bench.write("mine/suite/s.yaml", CLEAN)
    assert [task["workload.route"] for task in tasks(*MINE, "workload=copy")] == ["h2d", "d2h"]
    found = tasks(*MINE, "size=8", "workload.route=d2d")
    assert [(task["workload"], task["size"], task.get("workload.route")) for task in found] == [
        ("mm", "8", None),
        ("copy", "8", "d2d"),
    ]


def test_a_file_with_a_built_in_name_is_refused(cli, bench):
    bench.write("mine/suite/quick.yaml", CLEAN)
    status, _, stderr = cli("--config-dir", "mine", "suite=quick")
    assert status == 2 and "built-in" in stderr


def test_the_built_in_suites_hold_what_they_promise(tasks):
    six = {"copy", "offload", "pw", "mm", "mm_pw", "mha"}
    assert len(tasks("suite=quick")) == 6 * 5
    assert (
        {task["workload"] for task in tasks("suite=quick")}
        == {task["workload"] for task in tasks("suite=sizes")}
        == six
    )
    assert len({task.get("workload.route") for task in tasks("suite=memory", "workload=copy")}) == 7
    copies = tasks("suite=classic", "workload=copy")
    assert {task["size"] for task in copies} == {str(2**26), str(2**30)} and len(copies) == 10


numbers = st.lists(st.integers(1, 99), min_size=1, max_size=3)
blocks = st.builds(
    lambda workload, size, seed: {"workload": workload, "size": size, "seed": seed},
    st.sampled_from(["mm", "pw"]),
    numbers,
    numbers,
)


@settings(max_examples=15)
@given(st.lists(blocks, min_size=1, max_size=3))
def test_a_suite_is_the_concatenation_of_its_blocks_products(blocks):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite").mkdir()
        Path(folder, "suite/s.yaml").write_text(yaml.safe_dump({"blocks": blocks}, sort_keys=False))
        found = [job.task for job in Sweep(Sources(folder), ["suite=s"]).jobs()]
    expected = [point for each in blocks for point in itertools.product([each["workload"]], each["size"], each["seed"])]
    assert [(task.workload, task.size, task.seed) for task in found] == expected
