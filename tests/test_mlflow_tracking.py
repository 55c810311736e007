"""Which store and experiment are chosen."""

import pytest
from mlflow_support import make_sweep

from runner.core.errors import UsageError
from runner.tracking.address import Tracking


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)


def test_what_is_given_wins_over_the_environment_and_that_over_the_sweep(tmp_path, monkeypatch):
    folder = make_sweep(tmp_path, tracking_uri="http://recorded", tracking_experiment="recorded")
    assert Tracking.choose(None, None) == Tracking(None, "tensorbench")
    assert Tracking.of(folder) == Tracking("http://recorded", "recorded")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://variable")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "variable")
    assert Tracking.of(folder) == Tracking.choose(None, None) == Tracking("http://variable", "variable")
    assert Tracking.of(folder, "http://given", "given") == Tracking("http://given", "given")


def test_a_relative_database_is_pinned_to_where_the_command_was_typed(tmp_path, monkeypatch):
    place = tmp_path / "what? 100%25"
    place.mkdir()
    monkeypatch.chdir(place)
    chosen = Tracking.choose("sqlite:///runs/my.db", None)
    monkeypatch.chdir(tmp_path)
    assert chosen.database(tmp_path) == place / "runs" / "my.db"
    assert Tracking.choose(chosen.uri, None) == chosen


def test_a_sweep_whose_database_directory_is_gone_uses_the_store_beside_it(tmp_path):
    assert Tracking.of(make_sweep(tmp_path, tracking_uri=f"sqlite:///{tmp_path}/gone/mlflow.db")).uri is None


@pytest.mark.parametrize(
    ("uri", "complaint"),
    [
        ("./mlruns", "file store"),
        ("file:///data/mlruns", "file store"),
        ("localhost:5000", "knows no store"),
        ("ann:hunter2@localhost:5000", "knows no store"),
        ("htp://ann:hunter2@localhost", "knows no store"),
        ("http://ann:hunter2 x@localhost", "%20"),
        ("http:/localhost", "no host"),
        ("sqlite://", "no database file"),
        ("sqlite:///:memory:", "no database file"),
    ],
)
def test_an_address_that_can_never_work_is_refused(uri, complaint):
    with pytest.raises(UsageError, match=complaint) as raised:
        Tracking.choose(uri, None)
    assert "hunter2" not in str(raised.value)


def test_credentials_have_to_be_given_again(bench):
    make_sweep(bench.outputs, tracking_uri="http://***@mlflow.example")
    assert "MLFLOW_TRACKING_URI" in bench.run("sync", status=2).stderr


def test_a_running_sweep_is_not_synced_from_outside(bench):
    with make_sweep(bench.outputs).running():
        assert "still running" in bench.run("sync", status=2).stderr
