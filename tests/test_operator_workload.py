"""Tests `workload=operator` on torch: through the command, and in this process for the many kinds of operator."""

import itertools
import json

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from runner.backends.torch.backend import TorchBackend
from runner.backends.torch.operators import float64, sampling
from runner.backends.torch.operators.binding import Operator as Overload
from runner.backends.torch.operators.binding import tensors
from runner.core.errors import Uncheckable, UsageError, WrongOutput
from runner.core.operation import Operation
from runner.core.task import Task
from runner.worker.timer import Timer
from runner.workloads.base import Context
from runner.workloads.operator import Operator

HEADS, IMAGES, ROWS = "float[4,4,16,8]", "float[4,8,8,8]", "float[32,64]"
QKV = f"{HEADS}, {HEADS}, {HEADS}"
LINEAR = "linear(float[2,16,32], float[24,32].strides(1,24), float[24])"
CONVOLUTION_BACKWARD = (
    f"convolution_backward({IMAGES}, {IMAGES}, float[8,8,3,3], [8], [1,1], [1,1], [1,1], False, [0,0], 1, "
    "[True,True,True])"
)
ATTENTION_BACKWARD = (
    f"_scaled_dot_product_flash_attention_for_cpu_backward({HEADS}, {QKV}, {HEADS}, float[4,4,16], 0.0, True)"
)
SAMPLED = [
    LINEAR,
    CONVOLUTION_BACKWARD,
    ATTENTION_BACKWARD,
    f"addmm(float[16], {ROWS}, float[64,16])",
    "matmul(float[4,1,8,16], float[3,16,8])",
    "conv2d(float[4,8,8,8].strides(512,1,64,8), float[8,8,3,3])",
    f"scaled_dot_product_attention({QKV}, bool[4,1,16,16].strides(16,16,0,1))",
    "embedding(float[50,64], int64[2,16])",
    f"addcdiv_({ROWS}, {ROWS}, float[64], value=0.5)",
    f"_foreach_lerp_([{ROWS}, float[64]], [{ROWS}, float[64]], 0.5)",
]
CALLS = [
    *SAMPLED,
    f"rsqrt({ROWS})",
    "embedding_backward(float[2048,8], int64[2048], 2, -1, False, False)",
    "upsample_bilinear2d(float[1,1,4,900], [6,1900], False)",
    f"mul({ROWS}, 2)",
    f"dropout({ROWS}, 0.1, True)",
    f"topk({ROWS}, 8)",
    f"cross_entropy_loss({ROWS}, int64[32])",
    f"scatter({ROWS}, 1, int64[32,48], {ROWS})",
    f"index({ROWS}, [None, int64[7]])",
    f"where(bool[64], {ROWS}, -3.4028234663852886e+38)",
    f"scaled_dot_product_attention({QKV}, float[1,4,16,16])",
    f"batch_norm({IMAGES}, float[8], float[8], float[8], float[8], True, 0.1, 1e-5, True)",
    f"native_layer_norm_backward({ROWS}, {ROWS}, [64], float[32,1], float[32,1], float[64], None, [True,True,False])",
    f"max_pool2d_with_indices_backward(float[4,8,4,4], {IMAGES}, [3,3], [2,2], [1,1], [1,1], False, int64[4,8,4,4])",
    f"_log_softmax_backward_data({ROWS}, {ROWS}, -1, float)",
]


def name_of(call):
    return call.partition("(")[0]


def set_up(call, dtype="float32", **fields):
    task = Task("operator", "torch", "cpu", 1, dtype, **fields)
    return Operator(call).operation(task, TorchBackend(task), Context())


def checked(call, dtype="float32"):
    operation = set_up(call, dtype)
    operation.check(operation.run())
    return operation


class FaultyKernels(TorchDispatchMode):
    """Makes the named operator's first output a quarter too large in its last row, except in float64."""

    def __init__(self, call):
        super().__init__()
        self._name = name_of(call)

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        output = func(*args, **(kwargs or {}))
        first = next(tensors([output, args]), None)
        if func.overloadpacket.__name__ == self._name and first.dtype != torch.float64:
            (first[-1] if first.dim() else first).mul_(1.25)
        return output


@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_a_right_operator_passes_and_a_faulty_one_does_not(call):
    for dtype in ("float32", "bfloat16", "float16"):
        assert [notice.text for notice in checked(call, dtype).notices if notice.level != "note"] == []
    for dtype in ("float32", "bfloat16"):
        # Under inference mode the dispatch mode sees operators such as linear before they are taken apart.
        with torch.inference_mode(), FaultyKernels(call), pytest.raises(WrongOutput):
            checked(call, dtype)


@pytest.mark.parametrize("call", SAMPLED, ids=name_of)
def test_a_large_call_is_checked_on_a_sample_that_has_its_last_row(call, monkeypatch):
    monkeypatch.setattr(sampling, "ELEMENT_BUDGET", 256)
    checked(call)
    with torch.inference_mode(), FaultyKernels(call), pytest.raises(WrongOutput, match="sample"):
        checked(call)


@pytest.mark.parametrize(("passes", "budget"), [("backward", 256), ("both", 2**23)])
def test_a_backward_pass_gives_gradients_that_are_checked(passes, budget, monkeypatch):
    monkeypatch.setattr(sampling, "ELEMENT_BUDGET", budget)
    operation = set_up(f"scaled_dot_product_attention({QKV}, float[4,1,16,16])", "bfloat16", passes=passes)
    operation.run()
    query, key, value = operation.run()
    assert operation.check((query, key, value)) < 0.05
    with pytest.raises(WrongOutput, match=r"output\[1\]"):
        operation.check((query, 1.25 * key, value))


def test_the_check_says_what_it_could_not_show():
    for call, why in [("empty([8])", "not initialised"), ("randn([64])", "random numbers")]:
        with pytest.raises(Uncheckable, match=why):
            checked(call)
    assert [notice.kind for notice in checked(f"dropout({ROWS}, 0.5, True)").notices] == ["random"]
    rows = "float[4096,16]"
    call = f"native_layer_norm_backward({rows}, {rows}, [16], float[], float[], float[16], float[16], [True,True,True])"
    assert "may sum its terms in bfloat16" in checked(call, "bfloat16").notices[0].text


def test_the_stand_in_for_a_gpus_attention_agrees_with_the_cpus_kernel():
    operation = set_up(ATTENTION_BACKWARD)
    on_gpu = Overload(torch.ops.aten._scaled_dot_product_flash_attention_backward.default)
    arguments = dict(zip(("grad_out", "query", "key", "value"), operation.run.args, strict=False), is_causal=True)
    expected, _ = float64.run_in_float64(on_gpu, arguments)
    torch.testing.assert_close(operation.run(), [gradient.float() for gradient in expected])


def test_tensors_have_their_strides_and_seeded_values_that_are_valid():
    call = "gather(float[6,5].strides(0,2), 1, int64[6,400].below(3))"
    (source, _, index), again, other = (set_up(call, seed=seed).run.args for seed in (0, 0, 1))
    assert source.stride() == (0, 2) and index.unique().tolist() == [0, 1, 2]
    assert torch.equal(source, again[0]) and not torch.equal(source, other[0])
    for mask in ("bool[64,64,2]", "float[64,64,2]"):
        values = set_up(f"scaled_dot_product_attention(float[64,64,4], float[64,2,4], float[64,2,4], {mask})").run.args[
            3
        ]
        is_seen = values if values.dtype == torch.bool else values.isfinite()
        assert is_seen.any(-1).all() and not is_seen.all()
    with pytest.raises(UsageError, match=r"Use \.below\(5\)"):
        set_up("embedding(float[5,8], int64[4].below(6))")


@pytest.mark.parametrize(
    "call",
    ["mul_(float[512], 0.1)", "div_(float[512], float[512])", "exp_(float[512])", "_foreach_mul_([float[512]], 0.5)"],
    ids=name_of,
)
def test_values_stay_ordinary_however_often_an_operator_works_in_place(call):
    operation = set_up(call)
    run, seen = operation.run, []
    operation.run = lambda: (run(), seen.append(next(tensors(run.args)).clone()))
    Timer(operation, wait_each=False).block(600)
    sizes = torch.stack(seen).abs()
    assert len(seen) == 600 and operation.calls_per_prepare > 1
    assert sizes.isfinite().all() and (sizes < torch.finfo().smallest_normal).float().mean() < 0.001


def test_restoring_the_values_is_not_timed():
    now, events = [0.0], []

    def taking(name, seconds):
        return lambda: (events.append(name), now.append(now[-1] + seconds))

    operation = Operation(taking("call", 1), lambda: None, prepare=taking("restore", 100), calls_per_prepare=4)
    block = Timer(operation, wait_each=False, clock=lambda: now[-1]).block(10)
    assert [len(list(run)) for _, run in itertools.groupby(events)] == [1, 4, 1, 4, 1, 2]
    assert (block.iteration_s, block.wall_s) == (1, 310)


@pytest.mark.parametrize(
    ("call", "size_bytes"),
    [
        ("embedding(float[1000,64], int64[10])", 10 * 8 + 2 * 10 * 64 * 4),
        ("add_(float[8,64], float[8,64].strides(0,1))", (2 * 8 + 1) * 64 * 4),
        ("copy_(float[64], bfloat16[64])", 64 * (4 + 2)),
        ("zeros_like(float[64])", 64 * 4),
        ("contiguous(float[64])", 0),
    ],
)
def test_bytes_are_what_the_call_touches(call, size_bytes):
    operation = set_up(call)
    operation.inspect_first(operation.run())
    assert operation.bytes == size_bytes


def test_a_sweep_of_calls_is_timed_checked_shown_and_resumed(bench):
    calls = [
        LINEAR,
        "mul_(float[64], 0.1)",
        "gelu(float[64], approximate='tanh')",
        f"_scaled_dot_product_flash_attention({QKV})",
        "liner(float[8])",
        "manual_seed(1)",
        "vllm.gemm(float[8])",
    ]
    blocks = [{"workload": "operator", "workload.call": call, "framework": "torch"} for call in calls]
    bench.write("calls.yaml", json.dumps({"blocks": [*blocks, blocks[0] | {"framework": "numpy"}]}))
    results = bench.sweep("suite=calls.yaml", "dtype=float16")
    assert [(result["status"], result["checked"]) for result in results[:3]] == [("ok", True)] * 3
    assert results[0]["metrics"]["flops"] == 2 * 32 * 32 * 24 and results[1]["metrics"]["bytes"] == 2 * 64 * 2
    reasons = ["'CPU' backend", "Did you mean linear?", "no tensor operator", "none of vllm", "Use framework=torch"]
    for result, reason in zip(results[3:], reasons, strict=True):
        assert result["status"] == "skipped" and reason in result["reason"]
    assert "linear 2×16×32 24×32.T" in bench.last.stdout and "size" not in bench.last.stdout
    bench.run("report", "-o", "report.html")
    assert "approximate=" in (bench.path / "report.html").read_text()
    next(bench.outputs.glob(f"*/results/{results[2]['task']['id']}.json")).unlink()
    bench.run("resume")
    assert [(result["task"], result["status"]) for result in bench.export()] == [
        (result["task"], result["status"]) for result in results
    ]
