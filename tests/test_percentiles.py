"""Percentiles of single calls, pass marks with units, and the largest size that meets them."""

import itertools
import random
from dataclasses import replace

import pytest
from support import CUSTOM

from runner.config.values.marks import pass_marks
from runner.config.values.schema import Marks
from runner.core.operation import Operation
from runner.core.percentiles import histogram, percentiles
from runner.core.result import Result
from runner.core.task import Job, Task
from runner.engine.pass_marks import missed_marks
from runner.render.findings.largest_size import largest_size_sentences
from runner.worker import plans
from runner.worker.sampling import as_round, sample
from runner.worker.timer import Timer

# At size 2, one call in fifty is slow.
STALLING = """
import itertools, time
def make(size):
    calls = itertools.count(1)
    return lambda: time.sleep(0.1) if size == 2 and next(calls) % 50 == 0 else None
"""
MARKED = Job(Task("mm", "numpy", "cpu", 1, sync="each"), "", "", expect={"p99_s": {"max": 0.05}})


def timer_of_calls(times_s):
    """A timer with a fake clock, whose calls take these times over and over."""
    now, durations = [0.0], itertools.cycle(times_s)

    def run():
        now[0] += next(durations)

    return Timer(Operation(run, lambda: None), wait_each=True, clock=lambda: now[0])


def test_percentiles_are_of_single_calls_and_not_of_blocks():
    timer = timer_of_calls([1e-3] * 40 + [2e-3] * 9 + [1e-1])
    rounds = [as_round([timer.block(50) for _ in range(5)], 0, {}) for _ in range(2)]
    expected = {"p50_s": 1e-3, "p90_s": 2e-3, "p99_s": 1e-1}
    assert percentiles(taken.calls_s for taken in rounds) == pytest.approx(expected, rel=1.1e-3)
    assert rounds[0].samples_s == pytest.approx([0.158 / 50] * 5)


@pytest.mark.parametrize(("calls", "count"), [(9, 0), (10, 1), (49, 1), (50, 2), (499, 2), (500, 3), (100_001, 3)])
def test_a_percentile_needs_five_calls_beyond_it(calls, count):
    generator = random.Random(calls)
    times_s = sorted(generator.lognormvariate(-7, 0.5) for _ in range(calls))
    bins = histogram(times_s)
    expected = {f"p{percent}_s": times_s[-(-calls * percent // 100) - 1] for percent in (50, 90, 99)[:count]}
    assert percentiles([bins]) == pytest.approx(expected, rel=1.1e-3) and len(bins) < 2500


@pytest.mark.parametrize(("call_s", "calls"), [(0.1, 167), (10.0, 15)])
def test_a_mark_on_a_percentile_lengthens_a_round_but_does_not_make_it_time_out(call_s, calls):
    plan = plans.FixedTime([], 0.05, None, False, False, True, quota=plans.Quota.of(MARKED))
    taken = as_round(sample(plan, timer_of_calls([call_s]).run), 0, {})
    (missed,) = missed_marks(MARKED, [taken] * 3, percentiles([taken.calls_s] * 3))
    assert taken.iters == calls
    assert ("is 100 ms, above expect.p99_s.max=50ms" if calls == 167 else "Set timeout=16700.") in missed


def test_a_sweep_ends_by_naming_the_largest_size_that_met_its_mark(bench):
    bench.write("ops.py", STALLING)
    args = [*CUSTOM, "workload.function=ops.py:make", "size=1,2", "expect.p99_s.max=90ms", "measure.rounds=2"]
    steady, stalling = bench.sweep(*args, status=1)
    assert steady["task"]["sync"] == "each" and not steady["missed"]
    assert stalling["metrics"]["p99_s"] > 0.099 > stalling["metrics"]["p90_s"] and stalling["missed"]
    assert "p50" in bench.last.stdout and "p99" in bench.last.stdout
    sentence = "The largest size that met expect.p99_s.max=90ms is size=1 ("
    assert bench.last.stdout.rstrip().rpartition("\n\n")[2].startswith(sentence)
    bench.run("report", "-o", "page.html")
    assert sentence in (bench.path / "page.html").read_text()


def test_a_mark_on_a_percentile_that_was_left_out_is_missed(bench):
    (result,) = bench.sweep("framework=numpy", "size=8", "measure.iters=60", "expect.p99_s.max=1h", status=1)
    assert {"p50_s", "p90_s", "p99_s"} & result["metrics"].keys() == {"p50_s", "p90_s"}
    assert "needs 500 timed calls, and there were 60. Set measure.iters=500" in result["missed"][0]


def test_both_sides_of_ab_get_the_calls_that_a_mark_needs(bench):
    sides = ["--a", "size=8", "--b", "size=9", "framework=numpy", "measure.time=1e-5", "expect.p99_s.max=1h"]
    assert [("p99_s" in side["metrics"], side["missed"]) for side in bench.sweep("ab", *sides)] == [(True, [])] * 2


def test_a_collective_has_percentiles(bench):
    (result,) = bench.sweep("workload=collective", "framework=torch", "device=cpu", "size=1KB", "expect.p90_s.max=1h")
    assert result["metrics"]["p90_s"] >= result["metrics"]["p50_s"] > 0


@pytest.mark.parametrize(
    ("metric", "spellings", "number"),
    [
        ("p99_s", ["0.0002", "2e-4s", "0.2ms", "0.2 MS", "200us", "200µs", "200μs", "200000ns"], 0.0002),
        ("peak_memory_bytes", ["1536", "1.5KB", "1.5 KiB"], 1536),
    ],
)
def test_a_mark_takes_a_unit(metric, spellings, number):

    for text in spellings:
        assert pass_marks({metric: Marks(max=text)}) == {metric: {"max": number}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["expect.p99_s.max=50GB"], "it takes a time"),
        (["expect.gflops.min=50ms"], "with no unit"),
        (["expect.p99_s.min=1s", "expect.p99_s.max=50ms"], "nothing can pass"),
        (["expect.p99_s.max=50ms", "measure.sync=batch"], "needs measure.sync=each"),
    ],
)
def test_a_mark_that_cannot_work_is_refused(cli, given, message):
    status, _, stderr = cli(*given, "dry_run=true")
    assert status == 2 and message in stderr


def series(outcomes, **task_fields):
    """Results at sizes 1, 2, 3 and so on, each of which has met the mark, missed it or failed."""
    results = []
    for size, outcome in enumerate(outcomes.split(), 1):
        job = replace(MARKED, task=replace(MARKED.task, size=size, options={"m": size, "k": 2}, **task_fields))
        known = {"metrics": {"p99_s": 0.01}, "missed": ["slow"] if outcome == "missed" else []}
        results.append(Result.of(job, "s", "failed") if outcome == "failed" else Result.of(job, "s", "ok", **known))
    return results


def test_the_largest_size_is_named_for_each_series_with_what_qualifies_it():
    uneven, slow = largest_size_sentences([*series("missed met failed"), *series("missed missed", dtype="float64")])
    assert uneven == (
        "float32: The largest size that met expect.p99_s.max=50ms is size=2 (p99_s is 10.0 ms). "
        "It was not met at the smaller size=1. There is no figure for size=3."
    )
    assert slow == "float64: No size met expect.p99_s.max=50ms."
    assert largest_size_sentences(series("met")) == largest_size_sentences(series("failed failed")) == []
