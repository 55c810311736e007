"""What the first release stored opens whole, and what was written against it still runs."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from mlflow_support import artifacts, runs

RELEASED = Path(__file__).parent / "data/5a814cb"
AGAIN = ["device=cpu", "threads=1", "measure.rounds=2", "measure.iters=20", "roofline=false", "tracking.enabled=false"]


@pytest.fixture
def stored(bench):
    shutil.copytree(RELEASED, bench.path, dirs_exist_ok=True)
    return bench


def holds(new, old):
    """Fields are only ever added."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    return new == old


def logged(bench):
    return {run.info.run_id: run for run in runs(bench.outputs)}


@pytest.mark.parametrize("sweep", ["every", "ab"])
def test_it_exports_all_that_it_did(stored, sweep):
    before = json.loads((RELEASED / f"{sweep}.json").read_text())
    assert all(holds(new, old) for new, old in zip(stored.export(sweep), before, strict=True))


def test_its_csv_keeps_every_column_in_its_place(stored):
    before = list(csv.reader(io.StringIO((RELEASED / "every.csv").read_text())))
    after = csv.reader(io.StringIO(stored.run("export", "every", "--format", "csv").stdout))
    assert [row[: len(before[0])] for row in after] == before


def test_it_is_shown_in_its_own_units_and_ranked(stored):
    table = stored.run("export", "every", "--format", "markdown").stdout
    assert "| copy | 4 KiB |" in table and "1,078×" in table and "made to fail" in table
    stored.run("report", "every", "ab", "-o", "both.html")
    page = (stored.path / "both.html").read_text()
    assert all(f"<h2>{name} " in page for name in ("mm", "pw", "mha", "copy", "offload", "integrity", "mlp", "custom"))
    assert "made to fail" in page and "Who is fastest" in page


def test_its_suite_and_classes_give_the_same_ids_and_compare(stored):
    stored.run("--config-dir", "mine", "suite=every", "name=again", *AGAIN)
    old, new = stored.export("every"), stored.export("again")
    assert [each["task"] for each in new] == [each["task"] for each in old]
    rows = json.loads(stored.run("compare", "every", "again", "--format", "json", "--fail-on", "none").stdout)
    assert [row["ratio"] is not None for row in rows] == [each["status"] == "ok" for each in old]


def test_its_store_is_not_sent_twice_and_a_new_one_gets_everything(stored):
    before = logged(stored)
    assert len(before) == 17
    for sweep in ("every", "ab"):
        assert "Sent 0 runs" in stored.run("sync", sweep).stderr
    after = logged(stored)
    assert after.keys() == before.keys()
    for name, run in before.items():
        assert holds(after[name].data.to_dictionary(), run.data.to_dictionary())
        assert "result.json" in artifacts(after[name])

    stored.run("sync", "every", "tracking.uri=sqlite:///other/mlflow.db")
    names = sorted(run.info.run_name for run in before.values() if run.data.tags["sweep"] == "every")
    rebuilt = sorted(run.info.run_name for run in runs(stored.path / "other"))
    assert [name.split()[:3] for name in rebuilt] == [name.split()[:3] for name in names]


def test_it_resumes_from_its_folder_alone(stored):
    before, runs_before = stored.export("every"), logged(stored)
    shutil.rmtree(stored.path / "mine")
    (stored.path / "ops.py").unlink()
    stored.run("resume", "every")
    after = stored.export("every")
    for old, new in zip(before, after, strict=True):
        if old["status"] in ("pending", "failed"):
            assert (new["status"], new["checked"], new["task"]) == ("ok", True, old["task"])
        else:
            assert new == old
    assert logged(stored).keys() >= runs_before.keys()
    assert [run.info.status for run in logged(stored).values()] == ["FINISHED"] * 23
