"""Rates in the user's own terms."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from support import CUSTOM, by

OPS = """
import numpy as np
def make(size): return np.ones(size, "float32")
def double(x, repeats=1): return x * 2
def step(size): return lambda: np.ones(size)
def tokens(size, length): return size * length
"""
KERNEL = ["workload=kernel", "framework=numpy", "workload.inputs=ops.py:make", "workload.function=ops.py:double"]


@pytest.fixture(autouse=True)
def ops(bench):
    bench.write("ops.py", OPS)


def items_of(result):
    return result["metrics"]["items_per_s"] * result["metrics"]["time_s"]


def test_items_give_the_headline_rate_in_the_users_unit(bench):
    counted = ["workload.items=ops.py:tokens", "workload.args.length=10", "workload.unit=tokens"]
    results = by(bench.sweep(*KERNEL, *counted, "size=2,4", "expect.items_per_s.min=1e-3"), "size")
    assert [items_of(results[size]) for size in (2, 4)] == pytest.approx([20, 40])
    assert {result["headline"] for result in results.values()} == {"items_per_s"}
    assert f"{results[2]['metrics']['items_per_s']:,.0f} tokens/s" in bench.last.stdout
    assert "tokens/s" in bench.last.stderr and "unit" not in bench.last.stdout
    bench.run("report", "-o", "page.html")
    assert 'aria-label="tokens/s against size"' in (bench.path / "page.html").read_text()


def test_every_spelling_of_a_number_of_items_is_the_same_task(tasks):
    spellings = ["6", "6.0", "${size}", "workload.args.repeats", "${workload.args.repeats}", "${size}*2 * 0.5"]
    common = [*KERNEL, "size=6", "workload.args.repeats=6"]
    ids = {tasks(*common, f"workload.items={text}", "workload.unit=rows")[0]["id"] for text in spellings}
    assert ids == {tasks(*common, "workload.items=6", "workload.unit=rows/s")[0]["id"]}
    assert not {"items", "options.items", "workload.items"} & tasks(*common)[0].keys()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["workload.items=0"], "above 0"),
        (["workload.items=size"], "such as '${size}'"),
        (["workload.items=workload.args.n"], "that is not set"),
        (["workload.items=ops.py:token"], "Did you mean tokens"),
        (["workload.items=ops.py:tokens"], "Set workload.args.length="),
        (["workload.unit=tokens"], "needs workload.items"),
        (["workload.items=1", "workload.unit=''"], "needs a word"),
    ],
)
def test_a_mistake_in_items_is_named_before_anything_runs(cli, given, message):
    status, _, stderr = cli(*KERNEL, *given, "dry_run=true")
    assert status == 2 and message in stderr


def test_a_unit_stays_text_and_stating_items_keeps_results_comparable(bench):
    unit, custom = "=<b>x</b>|*y*", [*CUSTOM, "workload.function=ops.py:step", "size=2,4"]
    bench.sweep(*custom, "name=old")
    bench.sweep(*custom, "name=new", "workload.items=${size}", f"workload.unit='{unit}'")
    texts = {name: bench.run("export", "--format", name).stdout for name in ("csv", "markdown", "junit")}
    assert {row["options.unit"] for row in csv.DictReader(io.StringIO(texts["csv"]))} == {f"'{unit}"}
    assert "=&lt;b&gt;x&lt;/b&gt;\\|\\*y\\*/s" in texts["markdown"]
    assert f"{unit}/s" in ElementTree.fromstring(texts["junit"]).findtext(".//system-out")
    bench.run("report", "-o", "page.html")
    page = (bench.path / "page.html").read_text()
    assert "&lt;b&gt;x" in page and "<b>x" not in page and "\\u003cb\\u003ex" not in page
    compared = json.loads(bench.run("compare", "old", "new", "--format", "json", status=None).stdout)
    assert [bool(row["a"] and row["b"]) for row in compared] == [True, True]
