"""`mode=compiled`: what the compilers are given, and a row in which they compiled nothing."""

from support import by

KEYWORDS = """
import importlib, os
import numpy as np

def make(size):
    module, name = os.environ["MAKER"].split(":")
    new = lambda: getattr(importlib.import_module(module), name)(np.random.rand(size, size).astype("float32"))
    return {"y": new(), "x": new(), "scale": 2.0, "more": {"bias": new()}, "mask": None}

def step(x, y, scale, more, mask):
    return (x - y) * scale + more["bias"]
"""


def test_a_dict_of_inputs_is_passed_by_keyword(bench):
    bench.write("ops.py", KEYWORDS)
    bench.write(
        "mine/suite/keywords.yaml",
        """blocks:
        - {framework: torch, env.MAKER: "torch:tensor", framework.compile.backend: aot_eager, passes: both}
        - {framework: paddle, env.MAKER: "paddle:to_tensor"}
        - {framework: tinygrad, env.MAKER: "tinygrad:Tensor"}
        """,
    )
    kernel = ["workload=kernel", "workload.inputs=ops.py:make", "workload.function=ops.py:step", "size=4"]
    results = bench.sweep("--config-dir", "mine", "suite=keywords", *kernel, "mode=compiled")
    assert by(results, "framework").keys() == {"torch", "paddle", "tinygrad"}
    assert all(result["status"] == "ok" and result["details"].get("graph_breaks", 0) == 0 for result in results)
