"""`mode=compiled`: what the compilers are given, and a row in which they compiled nothing."""

import pytest

OPS = """
import importlib, os
import numpy as np

def array(size):
    module, name = os.environ["MAKER"].split(":")
    return getattr(importlib.import_module(module), name)(np.random.rand(size, size).astype("float32"))

def make(size):
    return {"y": array(size), "x": array(size), "scale": 2.0, "more": {"bias": array(size)}, "mask": None}

def plain(x, y, scale, more, mask):
    return (x - y) * scale + more["bias"]

def branching(x, **others):
    x = x * 2
    if x.sum() > 0:
        x = x + 1
    return x * 3

def looping(x, **others):  # Dynamo gives up on a function that has a graph break inside a loop.
    for _ in range(2):
        x = x * 2
        if x.sum() < 0:
            break
    return x

def partly(x, **others):
    return looping(x * 2) + 1
"""
KERNEL = ["workload=kernel", "workload.inputs=ops.py:make", "size=4", "mode=compiled", "check=none"]
MAKERS = {"torch": "torch:tensor", "paddle": "paddle:to_tensor", "tinygrad": "tinygrad:Tensor"}


def kinds(result):
    return {notice["kind"] for notice in result["notices"]} & {"not_compiled", "partly_compiled", "graph_breaks"}


def sweep(bench, framework, functions, *more):
    bench.write("ops.py", OPS)
    chosen = f"workload.function={','.join(f'ops.py:{name}' for name in functions)}"
    return bench.sweep(*KERNEL, f"framework={framework}", f"env.MAKER='{MAKERS[framework]}'", chosen, *more)


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_a_dict_of_inputs_is_passed_by_keyword_and_graph_breaks_are_counted(bench, framework):
    quickly = ["framework.compile.backend=eager"] if framework == "torch" else []
    plain, branching = sweep(bench, framework, ["plain", "branching"], *quickly)
    assert (plain["details"]["graphs"], plain["details"]["graph_breaks"], kinds(plain)) == (1, 0, set())
    assert (branching["details"]["graphs"], branching["details"]["graph_breaks"]) == (2, 1)
    assert kinds(branching) == {"graph_breaks"} and "note: " in bench.last.stdout


def test_a_function_that_torch_gave_up_on_is_reported(bench):
    looping, partly = sweep(bench, "torch", ["looping", "partly"], "framework.compile.backend=eager")
    assert (looping["details"]["graphs"], kinds(looping)) == (0, {"not_compiled"})
    assert partly["details"]["graphs"] > 0 and kinds(partly) == {"partly_compiled"}
    assert "in looping" in looping["warnings"][0]


def test_an_error_that_torch_suppressed_is_named(bench):
    bench.write(
        "lenient.py",
        """import torch
torch._dynamo.config.suppress_errors = True

@torch._dynamo.register_backend
def broken(graph, inputs):
    raise RuntimeError("no compiler here")

def make(size):
    x = torch.ones(size)
    return lambda: x + 1
""",
    )
    custom = ["workload=custom", "workload.function=lenient.py:make", "framework=torch", "size=4", "check=none"]
    (result,) = bench.sweep(*custom, "mode=compiled", "framework.compile.backend=broken")
    assert kinds(result) == {"not_compiled"} and "no compiler here" in result["warnings"][0]


def test_tinygrad_takes_a_dict_of_inputs_and_its_jit_may_be_off(bench):
    on, off = sweep(bench, "tinygrad", ["plain"], "env.JIT=1,0")
    assert (on["details"]["graphs"], kinds(on), off["details"]["graphs"], kinds(off)) == (1, set(), 0, {"not_compiled"})


def test_ab_says_that_a_side_was_not_compiled(bench):
    shared = ["workload=pw", "size=8", "framework=jax", "mode=compiled", "measure.rounds=1", "measure.time=0.005"]
    shown = bench.run("ab", *shared, "roofline=false", "tracking.enabled=false", "--b", "env.JAX_DISABLE_JIT=1").stdout
    assert "B: nothing was compiled" in shown and "A: nothing" not in shown
