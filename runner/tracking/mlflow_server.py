"""Serves MLflow's UI from this process.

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
    """Opens a socket on that port. If no port is given, it takes the first free one from the default upwards."""
    for candidate in [*range(DEFAULT_PORT, DEFAULT_PORT + 20), 0] if port is None else [port]:
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            reason = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
    raise UsageError(f"port {candidate} {reason}. Give another, or leave out --port to have one picked.")


def serve(store: Store, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Calls `ready` once the server answers, and serves until a signal ends the process."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").disabled = True  # it would print a line for every request
    application = store.application()
    application.after_request(partial(_add_script, store))
    server = make_server(HOST, 0, application, threaded=True, fd=listener.fileno())
    ready()
    BaseServer.serve_forever(server)  # Werkzeug's override would swallow Ctrl-C, and lose the exit status


def _add_script(store: Store, response: Any) -> Any:
    """Adds to the UI's main page the script that sets up our view of the runs."""
    from flask import request

    if request.path == "/" and response.status_code == 200:
        response.direct_passthrough = False
        page = response.get_data(as_text=True)
        response.set_data(page.replace("<head>", f"<head>{script(store.our_experiments())}", 1))
    return response
