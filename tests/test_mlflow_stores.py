"""Stores other than a healthy SQLite file: a real PostgreSQL, a damaged file, an older MLflow's, and Databricks."""

import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import BRIEF
from mlflow_support import make_sweep, mirror, runs

from runner.tracking.address import Tracking


@pytest.fixture
def postgres():
    """A new server, on a socket in a folder of its own."""
    programs = [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not programs:
        pytest.skip("needs PostgreSQL")
    user, control = "postgres" if os.geteuid() == 0 else None, Path(programs[0]).with_name("pg_ctl")
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        quiet = {"user": user, "cwd": home, "check": True, "stdout": subprocess.DEVNULL}
        subprocess.run([programs[0], "--no-sync", "--auth=trust", "--username=tests", "data"], **quiet)
        subprocess.run([control, "start", "-D", "data", "-o", f"-k {home} -c listen_addresses="], **quiet)
        try:
            yield f"postgresql+psycopg2://tests@/postgres?host={home}"
        finally:
            subprocess.run([control, "stop", "-D", "data", "-m", "immediate"], **quiet)


def test_two_sweeps_fill_a_new_postgresql_store_however_long_its_tables_take(bench, postgres):
    from sqlalchemy import create_engine

    with create_engine(postgres).begin() as connection:  # its first table alone outlasts a server's allowance
        connection.exec_driver_sql("""
            CREATE SEQUENCE made;
            CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS
                $$ BEGIN IF nextval('made') = 1 THEN PERFORM pg_sleep(6); END IF; END $$;
            CREATE EVENT TRIGGER slow ON ddl_command_end EXECUTE FUNCTION dawdle()""")
    args = ["framework=numpy", f"tracking.uri={postgres}", *BRIEF]
    sweeps = [bench.start(*args, f"size={n}", env={"TENSORBENCH_LOCK_DIR": str(bench.path / f"{n}")}) for n in (8, 16)]
    assert not any("MLflow" in sweep.communicate(timeout=200)[1] for sweep in sweeps)
    assert [(run.info.status, run.data.metrics["size"]) for run in runs(postgres)] == [
        ("FINISHED", 8),
        ("FINISHED", 16),
    ]


def follow(bench, advice):
    """Types each command that the advice gives."""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    for command in dict.fromkeys(re.findall(r"`([^`]+)`", advice)):
        subprocess.run(command, shell=True, cwd=bench.path, env=bench.env | path, check=True, capture_output=True)


def test_the_advice_for_a_damaged_store_rebuilds_it(bench):
    first, _ = (make_sweep(bench.outputs, name) for name in "ab")
    database = bench.write("outputs/mlflow.db", b"damaged" * 1000)
    [warning] = mirror(first)
    advice = bench.run("ui", status=1).stderr
    assert f"move {database} aside" in warning and f"move {database} aside" in advice
    database.unlink()
    follow(bench, advice)
    assert len(runs(bench.outputs)) == 4


def test_the_advice_for_an_older_mlflows_store_migrates_it(bench):
    make_sweep(bench.outputs)
    mirror(make_sweep(bench.outputs, "older"))
    older = """
import alembic.command
from mlflow.store.db import utils
alembic.command.downgrade(utils._get_alembic_config("sqlite:///outputs/mlflow.db"), "-1")
"""
    subprocess.run([sys.executable, "-c", older], cwd=bench.path, check=True, capture_output=True)
    follow(bench, advice := bench.run("sync", status=1).stderr)
    assert "mlflow db upgrade" in advice and len(runs(bench.outputs)) == 4


def test_on_databricks_an_experiment_is_an_absolute_path(tmp_path):
    assert Tracking.choose("databricks://work", None).experiment == "/Shared/tensorbench"
    assert Tracking.choose("databricks", "/Users/me/gpus").experiment == "/Users/me/gpus"
    assert Tracking.of(make_sweep(tmp_path, tracking_uri="databricks"), None, "x").experiment == "/Shared/x"
