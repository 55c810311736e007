"""Runs a language model's operators, 8-bit matmuls and every computation's backward pass on the real frameworks."""

import tracemalloc

import numpy as np
import pytest
from support import by, warned

from runner.backends.numpy import NumpyOps
from runner.core.inputs import narrow, widen
from runner.workloads.attention import Attention

FRAMEWORKS = "framework=torch,tinygrad,paddle,numpy,jax"
SUITE = """blocks:
- {workload: attention, size: 5, workload.kv_len: 9, workload.causal: true, workload.heads: 4, workload.kv_heads: 2,
   workload.head_dim: 8, workload.batch: 2}
- {workload: [rmsnorm, softmax, swiglu, embedding], size: 16, workload.rows: 6, workload.vocab: 50}
- {workload: mm, size: 8, workload.m: 3, workload.k: 5, workload.matrices: 2, workload.layout: nt}
"""
PAIRS = 5 + 6 + 7 + 8 + 9  # The causal mask leaves this many pairs of a query and a key.
# Each row is the forward FLOPs, the backward FLOPs, the forward bytes and the backward bytes.
COSTS = {
    "attention": (4 * 2 * 4 * 8 * PAIRS, 10 * 2 * 4 * 8 * PAIRS, 4 * (2 * 320 + 2 * 288), 4 * (3 * 320 + 4 * 288)),
    "rmsnorm": (4 * 96, 8 * 96, 4 * (2 * 96 + 16), 4 * (3 * 96 + 32)),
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


def assert_passed(results):
    assert [result["reason"] for result in results if not (result["status"] == "ok" and result["checked"])] == []
    assert not any(warned(result, "dropped") for result in results)


def test_every_operator_is_right_forward_and_backward_at_its_documented_cost(bench):
    bench.write("mine/suite/all.yaml", SUITE)
    results = bench.sweep("--config-dir", "mine", "suite=all", FRAMEWORKS, "passes=forward,backward")
    assert len(results) == 60
    for (workload, framework, passes), result in by(results, "workload", "framework", "passes").items():
        if (framework, passes) == ("numpy", "backward"):
            assert result["status"] == "skipped" and "passes=forward" in result["reason"]
        else:
            assert_passed([result])
            expected = COSTS[workload][1::2] if passes == "backward" else COSTS[workload][0::2]
            assert (result["metrics"]["flops"], result["metrics"]["bytes"]) == expected
    # tinygrad is lazy. It must really compute the gradients, and must not repeat the forward pass.
    backward = by(results, "workload", "framework", "passes")["mm", "tinygrad", "backward"]["metrics"]
    assert 0.8 * backward["flops"] <= backward["counted_flops"] <= backward["flops"]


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
