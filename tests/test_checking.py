"""A subtly wrong result becomes `wrong`."""

import numpy as np
import pytest
from support import by

from runner.backends.numpy import NumpyOps
from runner.check import compare, copies
from runner.check.arrays import in_memory
from runner.check.tolerance import MEAN_SHARE, Tolerance, error_limit
from runner.core.errors import WrongOutput
from runner.core.inputs import PERIOD, identity, random_bytes, random_values
from runner.core.task import Task
from runner.workloads.exact_run import sample_rows
from runner.workloads.mha import Attention

# A framework with one fault at a time, chosen by a variable.
FAULTY = """
import os
import numpy as np
from runner.backends.numpy import NumpyBackend, NumpyOps

FAULT = os.environ["FAULT"]

class Ops(NumpyOps):
    def matmul(self, x, weight, transposed=False, out=None):
        if FAULT == "half precision":
            x = x.astype(np.float16).astype(x.dtype)
        result = super().matmul(x, weight, transposed, out)
        if FAULT == "one element":
            result[-3, 5] += 0.01
        return result

    def attention(self, query, key, value, heads):
        return super().attention(query * np.float32(1.001) if FAULT == "scale" else query, key, value, heads)

class Backend(NumpyBackend):
    ops = Ops()

    def copy(self, destination, source):
        end = -1 if FAULT == "last byte" else None
        destination[:end] = source[:end]
        if FAULT == "one bit" and not os.path.exists(f"spared {len(source)} {self.task.workload}"):
            return
        if FAULT == "one bit":
            destination[70_000] ^= 1

    def to_numpy(self, array, rows=None):
        open(f"spared {len(array)} {self.task.workload}" if FAULT == "one bit" else os.devnull, "w")
        return super().to_numpy(array, rows)
"""


def check(actual, expected, *limits):
    return compare.check(in_memory(actual), in_memory(expected), Tolerance(*limits))


def test_each_fault_is_caught_and_no_speed_is_reported(bench):
    bench.write("mine/framework/faulty.py", FAULTY)
    bench.write("mine/framework/faulty.yaml", "_target_: faulty.py:Backend\n")
    bench.write(
        "mine/suite/faults.yaml",
        """blocks:
        - {workload: mm, size: 256, workload.layout: nt, env.FAULT: [none, half precision, one element]}
        - {workload: mha, size: 64, env.FAULT: [none, scale]}
        - {workload: [copy, offload], size: 100000, env.FAULT: [none, last byte, one bit]}
        """,
    )
    results = bench.sweep("--config-dir", "mine", "suite=faults", "framework=faulty", "measure.rounds=2", status=1)
    assert len(results) == 11
    for result in results:
        if result["task"]["env"]["FAULT"] == "none":
            assert (result["status"], result["checked"]) == ("ok", True)
        else:
            assert (result["status"], result["metrics"]) == ("wrong", {})
    # The flipped bit spares the first round: copies are checked in every one.
    reasons = {
        key: each["reason"]
        for key, each in by(
            [{**r, "task": {**r["task"], **r["task"]["env"]}} for r in results], "workload", "FAULT"
        ).items()
    }
    assert "1 of 100,000 bytes" in reasons["copy", "one bit"] and "70,000" in reasons["copy", "one bit"]


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1.001])
def test_one_bad_value_among_many_is_wrong(bad):
    expected = np.ones(200_000)
    actual = expected.astype(np.float32)
    assert check(actual, expected, 1e-6) == 0
    actual[-1] = bad
    with pytest.raises(WrongOutput):
        check(actual, expected, 1e-6)


def test_an_outlier_in_the_reference_excuses_nothing():
    expected = np.array([-1e30, np.inf, *np.linspace(1, 2, 50)])
    assert check(expected, expected, 1e-6) == 0
    with pytest.raises(WrongOutput):
        check(expected + 0.01, expected, 1e-6)


def test_a_mask_over_most_of_the_output_excuses_nothing():
    expected = np.concatenate([np.linspace(1, 2, 50), np.full(500, -1e9)])
    with pytest.raises(WrongOutput):
        check(np.where(expected > 0, 123, expected), expected, 1e-5)


def test_the_tolerance_follows_the_dtype_and_the_length_of_the_sum():
    limits = [error_limit(dtype, 3, 1024) for dtype in ("float64", "float32", "float16", "bfloat16")]
    assert limits == sorted(limits) and limits[1] < 2e-5
    assert error_limit("float32", 3, 1) < limits[1] < error_limit("float32", 3, 2**20)
    assert error_limit("float32", 3, 1024, tf32=True) > 1e-3


def test_sampled_rows_leave_no_wide_gap():
    rows = sample_rows(4096, 4096**2, 2 * 4096**3, seed=0)
    assert (rows[0], rows[-1]) == (0, 4095) and len(rows) < 100 and np.diff(rows).max() <= 128
    assert sample_rows(1024, 1024**2, 2 * 1024**3, seed=0) is None


def test_inputs_follow_their_seed_and_name_and_any_rows_can_be_made_again():
    values = random_values("a", (300, 500), "bfloat16", 1)
    assert np.array_equal(values.exact()[[0, 299]], values.exact(np.array([0, 299])))
    assert np.array_equal(values.exact(), random_values("a", (300, 500), "bfloat16", 1).exact())
    for other in (random_values("b", (300, 500), "bfloat16", 1), random_values("a", (300, 500), "bfloat16", 2)):
        assert not np.array_equal(values.exact(), other.exact())
    assert np.array_equal(identity(5, "float16").stored(), np.eye(5))


def test_bytes_are_compared_one_by_one():
    content = random_bytes("x", 9 * PERIOD + 3, 0)
    copy = content.stored()
    assert copies.compare_bytes(copy, content) is None
    copy[[5 * PERIOD, -1]] ^= 1
    assert copies.compare_bytes(copy, content) == copies.Mismatch(5 * PERIOD, 2)


def test_the_reference_for_attention_is_the_textbooks():
    workload, task = Attention(heads=2, seq=3, batch=2), Task("mha", "numpy", "cpu", 8, "float64")
    given = {name: workload.values(name, task).exact() for name in workload.shapes(8)}
    q, k, v = (
        given[source] @ given[f"w_{use}"] + given[f"b_{use}"]
        for use, source in zip("qkv", ("x", "x", "value"), strict=True)
    )
    joined = np.empty_like(q)
    for head in (slice(0, 4), slice(4, 8)):
        weights = np.exp(np.einsum("bid,bjd->bij", q[..., head], k[..., head]) / 2)
        joined[..., head] = np.einsum("bij,bjd->bid", weights / weights.sum(-1, keepdims=True), v[..., head])
    np.testing.assert_allclose(workload.step(NumpyOps(), *given.values()), joined @ given["w_o"] + given["b_o"])


def test_a_small_error_everywhere_is_wrong_even_in_bfloat16():
    expected = np.random.default_rng(0).normal(size=1000)
    limit = error_limit("bfloat16", Attention().roundings(), 800)
    assert check(expected * 1.05, expected, limit) < limit
    with pytest.raises(WrongOutput, match="on average"):
        check(expected * 1.05, expected, limit, limit * MEAN_SHARE)


def test_a_check_that_could_not_fail_is_not_claimed(bench):
    (result,) = bench.sweep("workload=mm_pw", "framework=numpy", "dtype=float16", "size=8", "workload.adds=1000")
    assert (result["status"], result["checked"]) == ("ok", False) and "wider dtype" in result["warnings"][0]
