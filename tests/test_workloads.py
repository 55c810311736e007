"""Runs the computing workloads on the real frameworks."""

import json

import pytest
from support import EVERY_FRAMEWORK, FRAMEWORKS, by, warned

SUITE = """blocks:
- {workload: pw, size: 10000, workload.op: [add, add_square, mul_add], workload.out: [new, reuse]}
- {workload: pw, size: 10000, workload.op: add_square, workload.chain: true}
- {workload: mm, size: 24, workload.m: 3, workload.k: 40, workload.layout: [nn, nt], workload.out: [new, reuse]}
- {workload: [mm, mm_pw], size: 16, workload.chain: true}
- {workload: mm_pw, size: 32, workload.rows: 4, workload.adds: 3}
- {workload: mha, size: 16, workload.heads: 2, workload.seq: 3, workload.batch: 5}
- {workload: [pw, mm], size: 33, dtype: [float16, bfloat16, float64]}
"""


@pytest.fixture(scope="module")
def results(shared_bench):
    shared_bench.write("mine/suite/all.yaml", SUITE)
    return shared_bench.sweep("--config-dir", "mine", "suite=all", EVERY_FRAMEWORK)


def test_everything_that_a_framework_has_is_measured_and_checked(results):
    lacking = {("numpy", "bfloat16"), ("paddle", "float16"), ("paddle", "bfloat16")}
    assert len(results) == 21 * len(FRAMEWORKS)
    for result in results:
        task = result["task"]
        if (task["framework"], task["dtype"]) in lacking:
            assert result["status"] == "skipped"
            assert task["dtype"] in result["reason"] and "Use dtype=" in result["reason"]
        else:
            assert (result["status"], result["checked"]) == ("ok", True), result["reason"]
            assert not warned(result, "dropped")


def pointwise(results):
    """Returns the results of the suite's first two blocks."""
    return [result for result in results if result["task"]["size"] == 10000]


def expected_cost(task):
    """Returns the FLOPs and the bytes that docs/workloads.md gives for a task."""
    n, s, options = task["size"], {"float32": 4, "float64": 8}.get(task["dtype"], 2), task["options"]
    if task["workload"] == "pw":
        return {"add": (n, 3 * n * s), "add_square": (2 * n, 3 * n * s), "mul_add": (2 * n, 4 * n * s)}[options["op"]]
    if task["workload"] == "mm":
        m, k = options["m"], options["k"]
        return 2 * m * k * n, (m * k + k * n + m * n) * s
    if task["workload"] == "mm_pw":
        r, a = options["rows"], options["adds"]
        return 2 * r * n * n + a * r * n, (2 * r * n + n * n + n) * s
    b, length = options["batch"], options["seq"]
    return 8 * b * length * n * n + 4 * b * length**2 * n, (3 * b * length * n + 4 * n * n + 4 * n) * s


def test_costs_are_the_documented_ones_and_rates_follow_from_the_time(results):
    for result in results:
        if metrics := result["metrics"]:
            assert (metrics["flops"], metrics["bytes"]) == expected_cost(result["task"])
            assert metrics["gflops"] == pytest.approx(metrics["flops"] / metrics["time_s"] / 1e9)
            assert metrics["gbps"] == pytest.approx(metrics["bytes"] * metrics["iters_per_s"] / 1e9)
            assert "time_lo_s" not in metrics and metrics["queue_s"] <= metrics["time_s"]


def test_every_framework_gets_the_same_inputs(results):
    # One correctly rounded add has one result, so equal errors mean equal inputs.
    adds = [result for result in pointwise(results) if result["task"]["options"]["op"] == "add"]
    (error,) = {result["metrics"]["rel_error"] for result in adds}
    assert len(adds) == 8 and error > 0


def test_torchs_counter_agrees_on_matmuls_and_attention(results):
    for result in results:
        task, metrics = result["task"], result["metrics"]
        if task["framework"] == "torch" and task["workload"] in ("mm", "mha"):
            assert metrics["counted_flops"] == metrics["flops"]
        elif task["framework"] != "tinygrad" and task["workload"] == "pw":
            assert "counted_flops" not in metrics


def test_the_documented_costs_agree_with_tinygrads_counter(results, bench):
    on_tinygrad = [result for result in pointwise(results) if result["task"]["framework"] == "tinygrad"]
    counted = {key: result["metrics"] for key, result in by(on_tinygrad, "op", "out", "chain").items()}
    n = 100 * 100
    for op, least, most, arrays in (
        ("add", n, 2 * n, 3),
        ("add_square", 2 * n, 4 * n, 3),
        ("mul_add", 2 * n, 4 * n, 4),
    ):
        assert least <= counted[op, "new", False]["counted_flops"] <= most
        assert counted[op, "new", False]["counted_bytes"] == arrays * 4 * n
    (matmul,) = bench.sweep("framework=tinygrad", "size=1024", "measure.warmup=1", "measure.iters=1")
    assert 1 / 1.2 <= matmul["metrics"]["counted_flops"] / (2 * 1024**3) <= 1.2
    assert matmul["metrics"]["counted_bytes"] >= 3 * 4 * 1024**2


def test_compiled_mode_reports_the_first_call_separately(bench):
    bench.write(
        "mine/suite/compiled.yaml",
        """blocks:
        - {framework: [tinygrad, paddle, numpy], workload: mm_pw, size: 32, workload.chain: [false, true]}
        - {framework: tinygrad, workload: pw, size: 64, workload.out: reuse}
        - {framework: torch, workload: mm_pw, size: 32, framework.compile.backend: aot_eager}
        - {framework: numpy, workload: copy, size: 64}
        """,
    )
    results = bench.sweep(
        "--config-dir", "mine", "suite=compiled", "mode=compiled", "measure.warmup=0", "measure.iters=20"
    )
    for result in results:
        if result["task"]["framework"] == "numpy":
            assert result["status"] == "skipped" and "mode=eager" in result["reason"]
        else:
            assert (result["status"], result["checked"]) == ("ok", True), result["reason"]
            (only_round,) = json.loads(next(bench.outputs.glob(f"*/results/{result['task']['id']}.*")).read_text())[
                "rounds"
            ]
            assert result["metrics"]["first_call_s"] > 0 and (only_round["warmup"], only_round["iters"]) == (0, 20)


def test_peak_memory_is_the_workloads_own(bench):
    for result in bench.sweep("workload=pw", "size=64MB", EVERY_FRAMEWORK):
        assert result["metrics"]["peak_memory_bytes"] == pytest.approx(3 * 2**26, rel=0.1), result["task"]
