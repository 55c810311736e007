"""MLflow's UI, served from this process.

`mlflow server` is a tree of processes that outlives a killed parent. Its application alone is a fraction of the memory
and cannot be left behind.
"""

from __future__ import annotations

import errno
import os
import socket
import threading
from collections.abc import Callable

from runner.errors import StorageError, UsageError
from runner.storage.mlflow_store import Store

HOST = "127.0.0.1"
DEFAULT_PORT = 5000


def listen(port: int | None) -> socket.socket:
    """On that port; without one, on the default or the first that is free after it."""
    for candidate in [*range(DEFAULT_PORT, DEFAULT_PORT + 20), 0] if port is None else [port]:
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            reason = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
    raise UsageError(f"port {candidate} {reason}. Give another, or leave out --port to have one picked.")


def serve(store: Store, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Calls `ready` once the server answers, and serves until a signal ends the process."""
    import uvicorn

    os.environ.update(
        # How `mlflow server` passes its options to its workers.
        _MLFLOW_SERVER_FILE_STORE=store.uri,
        _MLFLOW_SERVER_REGISTRY_STORE=store.uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=store.artifact_root,
        MLFLOW_TRACKING_URI=store.uri,
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_MODEL_CATALOG_URI="",  # or it is fetched from the internet
    )
    config = uvicorn.Config("mlflow.server.fastapi_app:app", log_level="critical")
    config.load()
    server = uvicorn.Server(config)
    # Outside the main thread uvicorn leaves the signals alone; its own handlers wait for the browser to hang up.
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        thread.join(0.02)
    if server.started:
        ready()
    while thread.is_alive():
        thread.join(0.5)  # a signal that lands on another thread does not wake an endless wait
    raise StorageError("MLflow's server stopped. `mlflow ui --backend-store-uri ADDRESS` shows why.")
