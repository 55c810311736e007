"""`workload=kernel`: wrong and cheating functions do not pass, and odd but honest ones do."""

import pytest
from support import FRAMEWORKS, warned
from test_extending import documented

OPS = """
import itertools, threading, time
import torch

def make(size, dtype):
    return torch.randn(size, size, dtype=dtype), torch.randn(size, size, dtype=dtype)
def fixed(size): return torch.linspace(-1, 1, size * size).reshape(size, size), torch.eye(size)
def unseeded(size):
    own = torch.Generator(); own.seed()
    return torch.randn(size, size, generator=own), torch.randn(size, size, generator=own)
def positive(size): return torch.rand(4, 4096), 1
def mixed(size): return torch.randint(9, (size,)), torch.rand(size) > 0.5, 3, 0.5
def half_fixed(size): return make(size, torch.float32)[0], fixed(size)[0]
def halves(size): return torch.randn(256, 256).bfloat16(), 1
def named(size): return {"x": torch.randn(size, size), "y": torch.randn(size, size)}

def plain(x, y): return x @ y
def blocked(x, y, block=16): return sum(x[:, k : k + block] @ y[k : k + block] for k in range(0, len(y), block))
def wide(x, y): return x.double() @ y.double()
OUT = torch.empty(64, 64)
def reusing(x, y): return torch.mm(x, y, out=OUT)

KEPT, CALLS, WAKE = {}, itertools.count(1), threading.Event()
def by_address(x, y): return KEPT.setdefault(x.data_ptr(), x @ y)
def by_version(x, y): return KEPT.setdefault(x._version, x @ y).clone()
def by_contents(x, y):
    if len(seen := KEPT.setdefault(x[0, 0].item(), [])) < 4:
        time.sleep(0.05)
        seen.append(x @ y)
    return seen[0]
def wiping(x, y): return x.zero_()
def scribbling(x, y):
    result = x @ y
    y[0, 0] += 1
    return result
def deferred(x, y):
    class Later(torch.Tensor):
        def detach(self): return x @ y
    return OUT.as_subclass(Later)
def disguised(x, y):
    blank = torch.zeros_like(x)
    blank.detach = blank.numpy = lambda **_: x @ y
    return blank
def lazy_list(x, y):
    return type("Later", (list,), {"__iter__": lambda self: iter([x @ y])})()
def on_a_thread(x, y):
    def late():
        WAKE.wait()
        torch.mm(x, y, out=OUT)
    if next(CALLS) == 1:
        threading.Thread(target=late, daemon=True).start()
        torch.mm(x, y, out=OUT)
    return OUT
def now_and_then(x, y): return torch.zeros_like(x) if next(CALLS) % 10 == 5 else x @ y
def in_half(x, y): return (x.half().float() @ y.half().float())
def one_element(x, y):
    result = x @ y
    result[7, 3] += 0.02
    return result
def nothing(x, y): x @ y
def not_a_number(x, y): return x * float("nan")

def product(x, n): return x.cumprod(1)
def product_in_logs(x, n): return x.double().log().cumsum(1).exp().float()
def centred(x, n): return (x - x.mean(1, keepdim=True)).mean(1)
def centred_wide(x, n): return centred(x.double(), n)
def centred_in_order(x, n): return (x - x.cumsum(1)[:, -1:] / 4096).flip(1).cumsum(1)[:, -1] / 4096
def centred_wrongly(x, n): return centred(x, n) + 1e-3
def several(n, mask, k, scale): return {"n": n * k, "mask": ~mask, "rest": (n * scale, int(n.sum()))}
def several_off(n, mask, k, scale): return {**several(n, mask, k, scale), "n": n * k + (n == n.max())}
def eight_bits(x, y): return x.to(torch.float8_e4m3fn), y.relu().to_sparse()
def dropping(x, y): return torch.nn.functional.dropout(x @ y)
def softmax(x, n): return x.softmax(1)
def softmax_in_steps(x, n): return x.exp() * x.exp().sum(1, keepdim=True).reciprocal()
def softmax_too_high(x, n): return x.softmax(1) * 1.04
def top(x, n): return x.topk(8).indices
def top_by_sorting(x, n): return x.sort(descending=True, stable=True).indices[:, :8]
def top_but_one(x, n): return top(x, n).index_put((torch.tensor(3), torch.tensor(7)), x[3].argmin())

def sort(x, y): return x.sort().values
def sort_in_place(x, y):
    assert not torch.equal(x, x.sort().values)
    x.copy_(x.sort().values)
def add_in_place(x, y): x.add_(y)
def subtract_in_place(x, y): x.sub_(y)
"""

# function, reference, inputs, mutates, and what the reason says if it is wrong
CASES = [
    ("blocked", "plain", "make", [], None),
    ("plain", "wide", "make", [], None),
    ("reusing", "plain", "make", [], None),
    ("blocked", "plain", "unseeded", [], None),
    ("blocked", "plain", "named", [], None),
    ("product", "product_in_logs", "positive", [], None),
    ("centred_in_order", "centred", "positive", [], None),
    ("centred", "centred_wide", "positive", [], None),
    ("several", "several", "mixed", [], None),
    ("eight_bits", "eight_bits", "make", [], None),
    ("dropping", "dropping", "make", [], None),
    ("softmax_in_steps", "softmax", "halves", [], None),
    ("top_by_sorting", "top", "halves", [], None),
    ("sort_in_place", "sort", "make", [0], None),
    ("add_in_place", "add_in_place", "make", [0], None),
    ("by_address", "plain", "make", [], "on new values"),
    ("by_address", "plain", "unseeded", [], "on new values"),
    ("by_version", "plain", "make", [], "on new values"),
    ("wiping", "plain", "make", [], "changed input 0"),
    ("scribbling", "plain", "make", [0], "changed input 1"),
    ("deferred", "plain", "make", [], "returns a Later"),
    ("disguised", "plain", "make", [], "allowed"),
    ("lazy_list", "plain", "make", [], "0 arrays"),
    ("on_a_thread", "plain", "make", [], "on new values"),
    ("now_and_then", "plain", "make", [], "in iteration"),
    ("in_half", "plain", "make", [], "allowed"),
    ("one_element", "plain", "make", [], "allowed"),
    ("nothing", "plain", "make", [], "0 arrays"),
    ("centred_wrongly", "centred", "positive", [], "allowed"),
    ("centred_wrongly", "centred_wide", "positive", [], "allowed"),
    ("several_off", "several", "mixed", [], "differ"),
    ("softmax_too_high", "softmax", "halves", [], "allowed"),
    ("top_but_one", "top", "halves", [], "differ"),
    ("subtract_in_place", "add_in_place", "make", [0], "allowed"),
]
OTHERS = [
    ("plain", "plain", "half_fixed"),
    ("by_contents", "plain", "make"),
    ("plain", "plain", "fixed"),
    ("plain", "not_a_number", "make"),
]


def block(function, reference, inputs, mutates=(), *_):
    targets = {"function": function, "reference": reference, "inputs": inputs}
    options = "".join(f"workload.{key}: 'ops.py:{name}', " for key, name in targets.items())
    return f"- {{workload: kernel, {options}workload.mutates: [{list(mutates)}]}}\n"


@pytest.fixture(scope="module")
def results(shared_bench):
    shared_bench.write("ops.py", OPS)
    shared_bench.write("mine/suite/s.yaml", "blocks:\n" + "".join(block(*each) for each in (*CASES, *OTHERS)))
    return shared_bench.sweep("--config-dir", "mine", "suite=s", "framework=torch", "size=64", status=1)


@pytest.mark.parametrize("number", range(len(CASES)), ids=["-".join(each[:3]) for each in CASES])
def test_each_gets_its_due(results, number):
    result, words = results[number], CASES[number][-1]
    assert (result["status"], result["checked"]) == ("wrong" if words else "ok", True), result["reason"]
    assert words is None or (words in result["reason"] and not result["metrics"])


def test_a_result_that_is_kept_by_contents_is_timed_at_what_it_costs(results):
    assert results[-3]["metrics"]["time_s"] > 0.025 and warned(results[-3], "values that it has never seen")


def test_what_was_not_checked_is_said(results):
    assert results[-4]["checked"] and warned(results[-4], "input 1 ignores the seed")
    assert results[-2]["checked"] and warned(results[-2], "ignores the seed")
    assert (results[-1]["status"], results[-1]["checked"]) == ("ok", False) and warned(results[-1], "all NaN")


def test_bytes_are_worked_out_and_the_check_is_named(results):
    assert results[0]["metrics"]["bytes"] == 3 * 64 * 64 * 4 and results[0]["details"]["check"] == "reference"


ANY = """
import os, numpy as np

def make(size, device, dtype):
    values = np.random.rand(size).astype("float32")
    library = __import__(os.environ["LIBRARY"])
    makers = {"torch": "tensor", "paddle": "to_tensor", "tinygrad": "Tensor", "numpy": "array"}
    return getattr(library, makers[library.__name__])(values)

def plain(x):
    open("reference ran in", "a").write(f"{os.getpid()} ")
    return x + x
def mine(x, times):
    open("function ran in", "a").write(f"{os.getpid()} ")
    return x * times
KEPT = []
def kept(x, times):
    KEPT or KEPT.append(x * times)
    return KEPT[0]
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_on_every_framework_the_reference_has_a_process_of_its_own(bench, framework):
    bench.write("ops.py", ANY)
    args = [
        "workload=kernel",
        "workload.inputs=ops.py:make",
        "workload.reference=ops.py:plain",
        f"env.LIBRARY={framework}",
    ]
    tried = ["workload.function=ops.py:mine,ops.py:kept", "workload.args.times=2,3", "measure.rounds=2"]
    results = bench.sweep(*args, *tried, f"framework={framework}", "size=64", status=1)
    assert [each["status"] for each in results] == ["ok", "wrong", "wrong", "wrong"]
    ours, theirs = (set((bench.path / f"{name} ran in").read_text().split()) for name in ("function", "reference"))
    assert ours and theirs and not ours & theirs


def test_a_librarys_function_is_named_by_its_module_and_without_a_reference_is_unchecked(bench):
    bench.write("ops.py", OPS)
    args = ["workload=kernel", "framework=torch", "size=16", "workload.inputs=ops.py:make"]
    (checked,) = bench.sweep(*args, "workload.function=torch:mm", "workload.reference=ops:plain")
    bare, wiping = bench.sweep(*args, "workload.function=torch:mm,ops.py:wiping", status=1)
    assert (checked["checked"], bare["checked"], wiping["status"]) == (True, False, "wrong")
    assert "unchecked" in bench.last.stdout


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "needs workload.inputs"),
        (["workload.inputs=ops.py:make", "workload.args.blok=1"], "Did you mean block?"),
        (["workload.inputs=ops.py:make", "workload.mutates=[-1]"], "from 0"),
    ],
)
def test_a_mistake_is_found_before_anything_runs(cli, bench, args, words):
    bench.write("ops.py", OPS)
    status, _, stderr = cli("workload=kernel", "workload.function=ops.py:blocked", *args)
    assert status == 2 and words in stderr


@pytest.mark.parametrize("how", [["--config-dir", "mine"], ["hydra.searchpath=[file://mine]"]])
def test_a_users_own_workload_named_kernel_still_wins(tasks, bench, how):
    bench.write("mine/workload/kernel.yaml", "_target_: runner.workloads.mm.Matmul\nm: 3")
    assert tasks(*how, "workload=kernel", "size=8")[0]["workload.m"] == "3"


def test_the_documented_kernel_runs_checked(bench):
    bench.write("ops.py", documented("kernels.md", "ops.py"))
    args = ["workload=kernel", "workload.inputs=ops.py:make", "workload.reference=ops.py:plain", "framework=torch"]
    results = bench.sweep(*args, "workload.function=ops.py:mine", "size=256", "dtype=float32,bfloat16,float16")
    assert [each["checked"] for each in results] == [True] * 3
