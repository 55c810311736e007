"""MLflow's UI, served from this process.

`mlflow server` is a tree of processes that outlives a killed parent, and around the UI it puts a job runner, a model
gateway and an assistant that runs commands and looks for Docker. The Flask application within is all that browsing
needs, takes a fraction of the memory, and cannot be left behind.
"""

from __future__ import annotations

import errno
import logging
import socket
from collections.abc import Callable
from functools import partial
from socketserver import BaseServer
from typing import Any

from runner.core.errors import UsageError
from runner.tracking.mlflow_store import Store
from runner.tracking.mlflow_view import script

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
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").disabled = True  # a line for every request
    application = store.application()
    application.after_request(partial(_prepare_page, store))
    server = make_server(HOST, 0, application, threaded=True, fd=listener.fileno())
    ready()
    BaseServer.serve_forever(server)  # Werkzeug's own swallows Ctrl-C, and the exit status with it


def _prepare_page(store: Store, response: Any) -> Any:
    from flask import request

    if request.path == "/" and response.status_code == 200:
        response.direct_passthrough = False
        response.set_data(
            response.get_data(as_text=True).replace("<head>", f"<head>{script(store.our_experiments())}", 1)
        )
    return response
