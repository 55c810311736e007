"""Sweep folders with made-up results, and ways to read back what MLflow has of them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from runner.core.result import Result, Round
from runner.core.task import Job, Task
from runner.storage.folder import Manifest, SweepFolder
from runner.tracking.address import Tracking
from runner.tracking.mirror import Mirror

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

LOCAL = Tracking(None, "tensorbench")


def job(size, framework="torch", **fields):
    return Job(Task("mm", framework, "cpu", size, **fields), "workload", "backend")


def make_sweep(outputs, name="sweep", jobs=None, measured=True, **manifest):
    jobs = jobs or [job(64), job(128)]
    manifest = Manifest([], ".", {"cpu": "Example CPU"}, **manifest)
    folder = SweepFolder.create(outputs, name, manifest, jobs)
    for each in jobs if measured else []:
        folder.save(result(folder, each))
    return folder


def result(folder, job, status="ok", **fields):
    if status == "ok":
        metrics = {"time_s": 0.002, "gflops": job.task.size / 8, "gbps": 3.0, "iters_per_s": 500.0}
        rounds = [Round([0.003, 0.001]), Round([0.002])]
        fields = {"metrics": metrics, "rounds": rounds, "headline": "gflops", "checked": True, **fields}
    now = time.time()
    fields = {"started_at": now - 1, "ended_at": now, "environment": {"torch": "2.13"}, **fields}
    return Result(folder.name, "node7", job.task, status, side=job.side, pair=job.pair, **fields)


def mirror(folder, tracking=LOCAL):
    """Mirrors the folder as the end of a sweep does, and returns the warnings."""
    warnings = []
    Mirror(folder, tracking, warnings.append, request_s=60).close()
    return warnings


def client(store):
    """For a server's address, or an output directory."""
    from mlflow import MlflowClient

    return MlflowClient(store if isinstance(store, str) else f"sqlite:///{store}/mlflow.db")


def runs(store, experiment="tensorbench"):
    """The live runs, smallest size first."""
    found = client(store).get_experiment_by_name(experiment)
    return client(store).search_runs([found.experiment_id], order_by=["metrics.size"])


def artifacts(run):
    directory = Path(urllib.request.url2pathname(run.info.artifact_uri.removeprefix("file://")))
    return {path.name: path.read_text() for path in directory.iterdir()}


def fetch(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=60) as response:
        return response.read().decode()


@contextlib.contextmanager
def mlflow_command(command, directory, database):
    """`mlflow server` or `mlflow ui`, and its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Under its default server, uvicorn, MLflow tidies up the machine's Docker containers as it starts.
    options = ["--port", str(port), "--workers", "1", "--gunicorn-opts", "--threads 2"]
    arguments = [sys.executable, "-m", "mlflow", command, "--backend-store-uri", f"sqlite:///{database}", *options]
    env = {name: value for name, value in os.environ.items() if "MLFLOW_" not in name}
    env.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_MODEL_CATALOG_URI="")
    env.update(HOME=str(directory), PATH=str(Path(sys.executable).parent))
    log = directory / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(arguments, cwd=directory, env=env, stdout=output, stderr=output, process_group=0)
    try:
        address = f"http://127.0.0.1:{port}"
        while True:
            assert process.poll() is None, log.read_text()
            with contextlib.suppress(OSError):
                fetch(f"{address}/api/2.0/mlflow/experiments/get?experiment_id=0")
                break
            time.sleep(0.2)
        yield address
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
