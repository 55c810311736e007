"""Tests the text of an operator's call, and its way through the config."""

import json
import shlex

import pytest

from runner.config.values.axes import parse_override
from runner.config.values.keywords import as_arguments
from runner.config.values.overrides import override
from runner.core.errors import UsageError
from runner.core.operator_call import parse

GELU = "aten.gelu(float[8,1024].strides(1,8), approximate='tanh')"
RELU = "aten.relu(float[8])"


@pytest.fixture
def listed(cli):
    def results(*args):
        status, stdout, stderr = cli(*args, "device=cpu", "dry_run=true", "--format", "json")
        assert status == 0, stderr
        return json.loads(stdout)

    return results


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ('torch.ops.aten.gelu.default( float[8, 1024] .strides(1, 8), approximate = "tanh", )', GELU),
        ("aten::relu(float[8].strides(1))", RELU),
        ("add.Tensor(long[], fp32[2], alpha=1.)", "aten.add.Tensor(int64[], float32[2], alpha=1.0)"),
        (
            "f(float('-inf'), 1E-5, (1, 2), none, true, b=torch.float, a=float)",
            "aten.f(-inf, 1e-05, [1,2], None, True, a=float, b=float32)",
        ),
        (
            "cat((int[2].below(3), None), format=torch.channels_last)",
            "aten.cat([int32[2].below(3), None], format='channels_last')",
        ),
    ],
)
def test_ordinary_spellings_give_one_call(text, canonical):
    assert str(parse(text)) == canonical == str(parse(canonical))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aten.relu(float[8)", r"character 18, '\)': expected a comma or '\]'"),
        ("aten.relu(float[8]", "at its end"),
        ("aten.relu(flaot[8])", "character 11.*flaot is not a dtype"),
        ("aten.relu(float[-8])", "character 17"),
        ("aten.relu(float[8,8].strides(1))", "needs 2 strides"),
        ("aten.relu(float[8].below(3))", "needs an integer tensor"),
        ("aten.relu(a=1, 2)", "without a keyword"),
        ("aten.relu(len('x'))", "len is not a dtype"),
        ("torch.relu(float[8])", "a name from torch.ops"),
        ("aten.relu(" + "[" * 2000, "nested too deeply"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


def test_a_call_is_one_value_in_a_suite_on_the_command_line_and_as_an_override(bench, cli, listed):
    spellings = [GELU, json.dumps(GELU), "'" + GELU.replace("'", "''") + "'", f"\n      - {GELU.replace('.g', '::g')}"]
    blocks = "".join(f"  - workload: operator\n    workload.call: {text}\n" for text in spellings)
    bench.write("calls.yaml", f"blocks:\n{blocks}")
    (from_suite,) = listed("suite=calls.yaml")
    assert from_suite["task"]["options"] == {"call": GELU} and from_suite["label"] == "gelu 8×1024.T"
    for word in (f"workload.call={GELU}", f'workload.call="{GELU}"', *as_arguments({"workload.call": GELU})):
        assert [result["task"] for result in listed("workload=operator", word)] == [from_suite["task"]]
    _, *words = shlex.split(cli("suite=calls.yaml", "device=cpu", "dry_run=true")[1])
    assert [result["task"] for result in listed(*words)] == [from_suite["task"]] and "size=1" not in words
    assert parse_override(override("workload.call", f"{GELU},{RELU}")).values() == [f"{GELU},{RELU}"]


def test_calls_are_swept_and_size_counts_only_where_it_is_used(listed, cli):
    results = listed("workload=operator,pw", f"workload.call={GELU}, {RELU}", "size=8,16", "max_tasks=4")
    assert [result["task"]["options"].get("call") for result in results] == [GELU, RELU, None, None]
    results = listed("workload=operator", "workload.call=relu(float[${size}])", "size=8,16")
    assert [result["label"] for result in results] == ["relu 8", "relu 16"]
    assert "size has no effect" in cli("workload=operator", f"workload.call={RELU}", "size=8", "dry_run=true")[2]


def test_a_bad_call_or_one_that_uses_a_file_is_refused_before_anything_runs(bench, cli):
    for call, message in [
        ("aten.relu(float[8)", "character 18"),
        ("aten.from_file('out.bin', True, 8)", "may not use files"),
        ("aten.save(float[8], 'out.bin')", "may not use files"),
    ]:
        bench.write("calls.yaml", f"blocks:\n  - workload: operator\n    workload.call: {call}\n")
        status, _, stderr = cli("suite=calls.yaml")
        assert status == 2 and message in stderr and "calls.yaml, line 3" in stderr
    assert "needs workload.call" in cli("workload=operator")[2]
    assert not bench.outputs.exists() and not (bench.path / "out.bin").exists()
