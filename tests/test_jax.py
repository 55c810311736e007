"""Tests what is particular to JAX: it is asynchronous even on a CPU, and its arrays are immutable."""

import subprocess
import sys

from support import CUSTOM, by

OPS = """
import jax, jax.numpy as jnp, numpy as np

def make(size, dtype):
    key = jax.random.key(np.random.randint(2**31))
    return jax.random.normal(key, (size, size), dtype), key, 2
def plain(x, key, times): return jnp.tanh(x) * times
kept = []
def replayed(x, key, times):
    kept.append(kept[0] if kept else plain(x, key, times))
    return kept.pop() if len(kept) > 1 else kept[0]
tanh_with_wrong_gradient = jax.custom_vjp(jnp.tanh)
tanh_with_wrong_gradient.defvjp(lambda x: (jnp.tanh(x), x), lambda x, incoming: (incoming * (1 - jnp.tanh(x)),))
def wrong_gradient(x, key, times): return tanh_with_wrong_gradient(x) * times

def dropped():
    x, product = jnp.ones((512, 512)), jax.jit(lambda x: x @ x)
    def run():
        product(x)
    return run
def closure():
    x = jnp.ones((512, 512))
    return lambda: x @ x

class Foreign:
    def __dlpack__(self): ...
def foreign(): return Foreign
"""
WAITS = """
import jax, jax.numpy as jnp, tensorbench
from runner.backends.jax import JaxBackend
from runner.core.task import Task
backend = JaxBackend(Task("mm", "jax", "cpu", 1, threads=2))
x, product = jnp.ones((768, 768)), jax.jit(lambda x: x @ x)
for _ in range(5):
    outputs = [product(x) for _ in range(4)]
    backend.wait()
    assert all(output.is_ready() for output in outputs)
result = tensorbench.measure(product, x, reference=lambda x: x @ x)
assert (result.task.framework, result.checked) == ("jax", True)
"""


def test_waiting_covers_all_that_was_queued_and_live_arrays_are_known():
    subprocess.run([sys.executable, "-c", WAITS], check=True, timeout=120)


def test_auto_never_picks_jax(tasks):
    assert tasks()[0]["framework"] == "torch"
    assert [task["framework"] for task in tasks("framework=installed")][-2:] == ["numpy", "jax"]


def test_computations_and_transfers_are_checked(bench):
    results = bench.sweep("framework=jax", "workload=pw,mm_pw,mha,offload", "size=64", "dtype=float32,bfloat16")
    results += bench.sweep("framework=jax", "size=32", "dtype=float64", "mode=eager,compiled")
    routes = ["workload.route=h2d,shm,fanout", "workload.out=reuse,new"]
    results += bench.sweep("framework=jax", "workload=copy", "size=small", *routes)
    assert [(result["status"], result["checked"]) for result in results] == [("ok", True)] * 16
    stress = ["workload=integrity", "size=4KB", "workload.parallel=1", "workload.repeat=5", "workload.inject=2"]
    assert bench.sweep("framework=jax", *stress, status=1)[0]["metrics"]["mismatches"] == 2


def test_a_kernel_is_checked_though_its_inputs_are_immutable(bench):
    bench.write("ops.py", OPS)
    kernel = [
        "workload=kernel",
        "framework=jax",
        "workload.inputs=ops.py:make",
        "workload.reference=ops.py:plain",
        "size=32",
    ]
    functions = "workload.function=ops.py:plain,ops.py:replayed,ops.py:wrong_gradient"
    results = bench.sweep(*kernel, functions, "passes=forward,both", status=1)
    assert [result["status"] for result in results] == ["ok", "ok", "wrong", "wrong", "ok", "wrong"]
    assert bench.sweep(*kernel, "workload.function=ops.py:plain", "mode=compiled", "passes=backward")[0]["checked"]


def test_work_is_neither_left_running_nor_compiled_away(bench):
    bench.write("ops.py", OPS)
    functions = "workload.function=ops.py:dropped,ops.py:closure"
    results = by(
        bench.sweep("workload=custom", "framework=jax", functions, "mode=eager,compiled", status=1), "function", "mode"
    )
    assert "returns nothing" in results.pop(("ops.py:dropped", "compiled"))["reason"]
    # All compute the same product. One that was not waited for, or was constant-folded, would be far over 30× faster.
    times = [result["metrics"]["time_s"] for result in results.values()]
    assert max(times) < 30 * min(times)


def test_arrays_that_the_task_cannot_wait_for_are_refused(bench):
    bench.write("ops.py", OPS)
    jax_on_numpy, foreign = bench.sweep(*CUSTOM, "workload.function=ops.py:closure,ops.py:foreign", status=1)
    assert "Use framework=jax" in jax_on_numpy["reason"] and "cannot wait for" in foreign["reason"]


DONATING = """
import jax, numpy as np
def make(size): return tuple(jax.numpy.array(np.random.rand(size).astype("float32")) + 0 for _ in range(2))
def plain(weights, gradients): return weights - 0.1 * gradients
donating = jax.jit(plain, donate_argnums=0)
"""


def test_a_function_may_donate_an_input_that_it_mutates(bench):
    bench.write("ops.py", DONATING)
    targets = ["workload.inputs=ops.py:make", "workload.function=ops.py:donating", "workload.reference=ops.py:plain"]
    args = ["workload=kernel", "framework=jax", "size=64", *targets, "workload.mutates=[],[0]"]
    refused, allowed = bench.sweep(*args, status=1)
    assert "it donates input 0. Set workload.mutates=[0]" in refused["reason"]
    assert (allowed["status"], allowed["checked"]) == ("ok", True)
