"""Runs a model's operators, 8-bit matmuls and every computation's backward pass on the real frameworks."""

import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import OPERATORS, by, warned

from runner.backends.catalog import CONF_DIR
from runner.backends.numpy import NumpyOps
from runner.backends.ops import OPERATIONS, conv2d
from runner.core.inputs import narrow, widen
from runner.workloads.attention import Attention

FRAMEWORKS = "framework=torch,tinygrad,paddle,numpy,jax"
SUITE = """blocks:
- {workload: attention, size: 5, workload.kv_len: 9, workload.causal: true, workload.heads: 4, workload.kv_heads: 2,
   workload.head_dim: 8, workload.batch: 2}
- {workload: [rmsnorm, layernorm, softmax, swiglu, embedding], size: 16, workload.rows: 6, workload.vocab: 50}
- {workload: mm, size: 8, workload.m: 3, workload.k: 5, workload.matrices: 2, workload.layout: nt}
- {workload: conv2d, size: 7, workload.batch: 2, workload.channels: 4, workload.out_channels: 6, workload.groups: 2,
   workload.kernel: 2, workload.stride: 2, workload.memory_format: nhwc}
"""
PAIRS = 5 + 6 + 7 + 8 + 9  # The causal mask leaves this many pairs of a query and a key.
# Each row is the forward FLOPs, the backward FLOPs, the forward bytes and the backward bytes.
COSTS = {
    "attention": (4 * 2 * 4 * 8 * PAIRS, 10 * 2 * 4 * 8 * PAIRS, 4 * (2 * 320 + 2 * 288), 4 * (3 * 320 + 4 * 288)),
    "rmsnorm": (4 * 96, 8 * 96, 4 * (2 * 96 + 16), 4 * (3 * 96 + 32)),
    "layernorm": (7 * 96, 14 * 96, 4 * (2 * 96 + 32), 4 * (3 * 96 + 64)),
    "conv2d": (2 * 192 * 8, 4 * 192 * 8, 4 * (392 + 48 + 192), 4 * (2 * 392 + 2 * 48 + 192)),
    "softmax": (5 * 96, 4 * 96, 4 * 2 * 96, 4 * 3 * 96),
    "swiglu": (5 * 96, 10 * 96, 4 * 3 * 96, 4 * 5 * 96),
    "embedding": (0, 0, 4 * 2 * 96, 4 * (96 + 800)),
    "mm": (480, 960, 4 * (30 + 80 + 48), 4 * (60 + 160 + 48)),
}
USERS_WORKLOAD = """
from dataclasses import dataclass
from tensorbench import Integers, Workload

@dataclass(frozen=True)
class Own(Workload):
    wrong_gradient: bool = False
    def shapes(self, n): return {"ids": Integers((2, 3), below=n), "table": (n, 8), "weight": (8,), "unused": (2,)}
    def flops(self, n): return 1
    def step(self, ops, ids, table, weight, unused):
        x = ops.embedding(ids, table)
        size = ops.mean(x * x)
        if self.wrong_gradient and hasattr(size, "detach"):
            size = size.detach()
        y = ops.tanh(x) * ops.rsqrt(size + 1e-6) * ops.sigmoid(weight)
        return y + ops.log(ops.sqrt(ops.sum(ops.exp(ops.silu(x)))))
"""
# `Earlier` was written before there were convolutions.
USERS_BACKENDS = """
from runner.backends.base import Ops
from runner.backends.numpy import NumpyBackend, NumpyOps

class EarlierOps(Ops):
    add = multiply = matmul = linear = softmax = relu = exp = lambda self, *arrays: arrays[0]

class FlippedOps(NumpyOps):
    def conv2d(self, x, weight, *options): return super().conv2d(x, weight[:, :, ::-1, ::-1], *options)

class Earlier(NumpyBackend):
    ops = EarlierOps()

class Flipped(NumpyBackend):
    ops = FlippedOps()
"""


def assert_passed(results):
    assert [result["reason"] for result in results if not (result["status"] == "ok" and result["checked"])] == []
    assert not any(warned(result, "dropped") for result in results)


def test_every_operator_is_right_forward_and_backward_at_its_documented_cost(bench):
    others = [
        name for name in OPERATORS if name not in COSTS
    ]  # An operator with no block above runs with its defaults.
    bench.write("mine/suite/all.yaml", SUITE + "".join(f"- {{workload: {name}, size: 8}}\n" for name in others))
    results = bench.sweep("--config-dir", "mine", "suite=all", FRAMEWORKS, "passes=forward,backward")
    assert len(results) == 10 * (len(COSTS) + len(others))
    for (workload, framework, passes), result in by(results, "workload", "framework", "passes").items():
        if (framework, passes) == ("numpy", "backward"):
            assert result["status"] == "skipped" and "passes=forward" in result["reason"]
        else:
            assert_passed([result])
            if workload in COSTS:
                expected = COSTS[workload][1::2] if passes == "backward" else COSTS[workload][0::2]
                assert (result["metrics"]["flops"], result["metrics"]["bytes"]) == expected
    # tinygrad is lazy. It must really compute the gradients, and must not repeat the forward pass.
    backward = by(results, "workload", "framework", "passes")["mm", "tinygrad", "backward"]["metrics"]
    assert 0.8 * backward["flops"] <= backward["counted_flops"] <= backward["flops"]


def test_the_manual_lists_every_workload_and_operation():
    manual = (Path(__file__).parent.parent / "docs/workloads.md").read_text()
    first_cells = " ".join(line.split("|")[1] for line in manual.splitlines() if line.startswith("|"))
    assert [path.stem for path in CONF_DIR.glob("workload/*.yaml") if f"`{path.stem}`" not in first_cells] == []
    assert [name for name in OPERATIONS if f"`{name}(" not in first_cells] == []


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "groups", "outputs"),
    [(3, 1, 1, 1, 4), (7, 2, 3, 1, 2), (1, 2, 0, 2, 8), (4, 3, 0, 6, 12), (3, 2, 1, 6, 6), (2, 1, 3, 3, 3)],
)
def test_the_reference_of_conv2d_is_what_its_definition_says(monkeypatch, kernel, stride, padding, groups, outputs):
    draw = np.random.default_rng(0)
    x, weight = draw.normal(size=(3, 6, 8, 9)), draw.normal(size=(outputs, 6 // groups, kernel, kernel))
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    expected = np.empty((3, outputs, *((side - kernel) // stride + 1 for side in padded.shape[2:])))
    for image, channel, row, column in np.ndindex(expected.shape):
        group = np.split(padded[image], groups)[channel // (outputs // groups)]
        patch = group[:, row * stride :, column * stride :][:, :kernel, :kernel]
        expected[image, channel, row, column] = np.sum(patch * weight[channel])
    for block_elements in (conv2d.MAX_PATCH_ELEMENTS, 1000):
        monkeypatch.setattr(conv2d, "MAX_PATCH_ELEMENTS", block_elements)
        for images, weights in itertools.product(conv2d.MEMORY_FORMATS, conv2d.WEIGHT_FORMATS):
            arrays = np.einsum(f"nchw->{images}", x), np.einsum(f"oihw->{weights}", weight)
            output = NumpyOps().conv2d(*arrays, stride, padding, groups, images, weights)
            np.testing.assert_allclose(np.einsum(f"{images}->nchw", output), expected, atol=1e-12)


def test_a_window_and_a_depthwise_convolution_in_nchw_are_right_on_every_framework(bench):
    window = ["workload.causal=true", "workload.window=3", "workload.kv_len=6", "workload.heads=2"]
    depthwise = ["workload.channels=4", "workload.groups=4", "workload.padding=0"]
    results = bench.sweep("workload=attention,conv2d", "size=5", *window, *depthwise, FRAMEWORKS)
    assert_passed(results)
    pairs = 2 + 3 + 3 + 3 + 3
    assert {result["metrics"]["flops"] for result in results} == {4 * 2 * 64 * pairs, 2 * 8 * 4 * 3**2 * 3**2}


def test_a_window_keeps_only_the_keys_that_are_seen(tasks):
    def task(*args):
        return tasks("workload=attention", "workload.causal=true", *args)[0]

    assert task("size=1", "workload.kv_len=100", "workload.window=8") == task("size=1", "workload.kv_len=8")
    assert task("size=8", "workload.window=8") == task("size=8")
    assert task("size=4", "workload.kv_len=100", "workload.window=8")["workload.kv_len"] == "11"
    query, key = np.zeros((1, 3, 1, 1)), np.zeros((1, 5, 1, 1))  # Equal scores give the mean of the visible values.
    output = NumpyOps().sliding_attention(query, key, np.arange(5.0).reshape(key.shape), window=2)
    assert output.ravel().tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["workload=conv2d", "workload.groups=3"], "groups=3 to divide workload.channels=64"),
        (["workload=conv2d", "workload.groups=2", "workload.out_channels=3"], "to divide workload.out_channels=3"),
        (["workload=conv2d", "workload.kernel=7", "workload.padding=1", "size=4"], "a size of at least 5"),
        (["workload=conv2d", "workload.padding=-1"], "at least 0"),
        (["workload=attention", "workload.window=4"], "Add workload.causal=true"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, args, words):
    status, _, stderr = cli(*args)
    assert status == 2 and words in stderr, stderr


def test_a_backend_is_skipped_for_what_it_lacks_and_is_wrong_for_a_flipped_kernel(bench):
    bench.write("mine/framework/own.py", USERS_BACKENDS)
    for name in ("Earlier", "Flipped"):
        bench.write(f"mine/framework/{name.lower()}.yaml", f"_target_: own.py:{name}\n")
    args = ["--config-dir", "mine", "size=8", "workload=conv2d,layernorm,attention", "workload.causal=true"]
    results = by(
        bench.sweep(*args, "workload.window=2", "framework=earlier,flipped", status=1), "framework", "workload"
    )
    for workload, operation in {"conv2d": "conv2d", "layernorm": "layernorm", "attention": "sliding_attention"}.items():
        result = results["earlier", workload]
        assert result["status"] == "skipped" and f"has no ops.{operation}" in result["reason"]
    assert results["flipped", "conv2d"]["status"] == "wrong" and results["flipped", "layernorm"]["checked"]


def test_a_users_files_named_conv2d_and_layernorm_win(bench, tasks):
    bench.write("mine/workload/conv2d.py", USERS_WORKLOAD)
    for name in ("conv2d", "layernorm"):
        bench.write(f"mine/workload/{name}.yaml", "_target_: conv2d.py:Own\n")
    listed = tasks("--config-dir", "mine", "workload=conv2d,layernorm", "size=8")
    assert [task["workload.wrong_gradient"] for task in listed] == ["false", "false"]


def test_attention_is_what_its_definition_says():
    draw = np.random.default_rng(0)
    query, key, value = draw.normal(size=(2, 3, 4, 5)), *draw.normal(size=(2, 2, 7, 2, 5))
    output = NumpyOps().attention(query, key, value, causal=True)
    for batch, position, head in np.ndindex(2, 3, 4):
        visible = (batch, slice(5 + position), head // 2)
        weights = np.exp(key[visible] @ query[batch, position, head] / 5**0.5)
        assert output[batch, position, head] == pytest.approx(weights @ value[visible] / weights.sum())
    sampled = Attention(2, 4, 2, 5, 7, True).exact_step(np.array([0, 2]), query[:, [0, 2]], key, value)
    assert sampled == pytest.approx(output[:, [0, 2]])


def test_the_reference_of_attention_never_holds_the_whole_score_matrix():
    arrays = np.ones((3, 1, 8192, 1, 2))
    tracemalloc.start()
    Attention(heads=1, head_dim=2, causal=True).exact_step(None, *arrays)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8192**2 * 8 / 3


def test_decoding_square_masks_and_sampled_rows_are_right(bench):
    shape = ["workload=attention", "workload.causal=true", "workload.kv_heads=2", "workload.kv_len=24"]
    assert_passed(bench.sweep(*shape, "size=1,24", "framework=torch,paddle,jax", "dtype=float32"))
    large = ["workload=attention,mm", "size=768", "workload.causal=true", "workload.matrices=3", "framework=torch"]
    assert_passed(bench.sweep(*large, "passes=both", "measure.iters=1", "measure.warmup=0"))


def test_computations_have_both_passes_and_what_lacks_them_says_why(bench):
    args = ["size=16", "passes=both", "framework=torch", "workload.op=add_square", "dtype=float32,bfloat16"]
    results = by(bench.sweep("workload=pw,mm,mm_pw,mha,copy", *args), "workload", "dtype")
    assert_passed([result for (workload, _), result in results.items() if workload != "copy"])
    matmul = results["mm", "float32"]["metrics"]
    assert matmul["flops"] == matmul["counted_flops"] == 6 * 16**3
    assert "has no passes=both" in results["copy", "float32"]["reason"]
    train, chained = bench.sweep("size=8", "passes=train,both", "workload.chain=true", status=1)
    assert "workload=module" in train["reason"] and "Drop workload.chain" in chained["reason"]


def test_compiled_gradients_are_right(bench):
    args = ["workload=softmax", "size=8", "workload.rows=4", "mode=compiled", "passes=backward,both"]
    assert_passed(bench.sweep(*args, "framework=tinygrad,paddle,jax"))
    assert_passed(bench.sweep("workload=conv2d", "size=4", "workload.channels=2", "mode=compiled", "framework=paddle"))


def test_a_users_workload_gets_ops_integer_inputs_and_checked_gradients(bench):
    bench.write("mine/workload/own.py", USERS_WORKLOAD)
    bench.write("mine/workload/own.yaml", "_target_: own.py:Own\n")
    args = ["--config-dir", "mine", "workload=own", "size=11"]
    assert_passed(bench.sweep(*args, "framework=torch,tinygrad,paddle,jax", "passes=both"))
    right, wrong = bench.sweep(
        *args, "framework=torch", "workload.wrong_gradient=true", "passes=forward,backward", status=1
    )
    assert right["checked"] and wrong["status"] == "wrong" and "the gradient of table" in wrong["reason"]


def test_eight_bit_matmuls_are_exact_or_skipped(bench):
    results = by(bench.sweep("size=64", "dtype=int8,fp8", FRAMEWORKS, "workload.layout=nt"), "framework", "dtype")
    for (framework, dtype), result in results.items():
        if dtype == "int8" and framework in ("torch", "jax"):
            assert (result["status"], result["checked"]) == ("ok", True), result["reason"]
            assert (result["metrics"]["rel_error"], result["metrics"]["bytes"]) == (0, 6 * 64 * 64)
        else:
            assert result["status"] == "skipped" and dtype in result["reason"] and "Use " in result["reason"]
    assert len(results) == 10
    assert "Use workload=mm" in bench.sweep("workload=pw", "dtype=int8", status=1)[0]["reason"]


def test_float8_values_are_those_of_the_format():
    import ml_dtypes

    bits = np.array([byte for byte in range(256) if byte % 128 != 127], np.uint8)
    assert (widen(bits, "float8_e4m3") == bits.view(ml_dtypes.float8_e4m3fn).astype(float)).all()
    values = np.random.default_rng(0).uniform(-1, 1, 1000)
    assert (widen(narrow(values, "float8_e4m3"), "float8_e4m3") == values.astype(ml_dtypes.float8_e4m3fn)).all()


def test_a_key_of_the_users_own_named_passes_or_llm_keeps_its_meaning(tasks, cli):
    (task,) = tasks("+passes=3", "+llm=8", "workload.m=${passes}", "workload.k=${llm}")
    assert (task["workload.m"], task["workload.k"], "passes" in task) == ("3", "8", False)
    assert "passes" not in tasks("+passes=both", "label=${passes}")[0]
    assert tasks("passes=both", "label=${passes}")[0]["passes"] == tasks("+passes=both")[0]["passes"] == "both"
    assert tasks("passes=forward")[0]["id"] == tasks()[0]["id"]
    assert "Did you mean backward?" in cli("passes=backwards")[2]
