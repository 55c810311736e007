"""Runs the `tensorbench` command in a fork of a process that has already imported what the command needs.

A brief sweep spends most of its time on imports, and MLflow's take seconds. The test suite runs hundreds of commands,
so it pays for the imports once. Each command still has a process of its own, which calls the console script's function
and starts its own templates and workers.

This file is the server, and `fork_client.py` is what a test runs in place of `tensorbench`.
"""

import contextlib
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys
import traceback

# A module that is left out is imported by each command that needs it.
PRELOADED = [
    "runner.api.measuring",
    "runner.api.observers",
    "runner.cli.sweep",
    "runner.render.export",
    "runner.render.html.report",
    "runner.render.table",
]
PRELOADED_WITH_MLFLOW = ["alembic.command", "mlflow.store.db.utils", "sqlalchemy.dialects.sqlite"]


def preload():
    gc.disable()
    for name in PRELOADED:
        importlib.import_module(name)

    from sqlalchemy.orm import configure_mappers

    from runner.tracking import mlflow_store
    from runner.tracking.address import Tracking

    mlflow_store.configure(timeout_s=60)  # Each command sets these variables again, in its own environment.
    mlflow_store.load(Tracking(None, "tensorbench"))
    for name in PRELOADED_WITH_MLFLOW:
        importlib.import_module(name)
    configure_mappers()
    gc.freeze()  # Otherwise a collection in a fork would write to every page, and so copy it.
    gc.enable()


def serve(listener):
    """Runs one command at a time, until pytest closes our standard input."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            _, streams, _, _ = socket.recv_fds(client, 1, 3)
            with client.makefile("rb") as request:
                argv, folder, env = marshal.load(request)
            if (pid := os.fork()) == 0:
                listener.close()
                client.close()
                run_command(argv, folder, env, streams)
            for stream in streams:
                os.close(stream)
            report_exit(pid, client)


def run_command(argv, folder, env, streams):
    from runner.cli import run

    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        sys.argv[:] = argv
        run()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # A command must never return into the server's loop.


def report_exit(pid, client):
    """Sends the command's exit status to the client. If the client is killed first, the command is killed too."""
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if select.select([client], [], [], 0.02)[0]:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            return
    with contextlib.suppress(BrokenPipeError):
        client.sendall(b"%d" % os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    sys.path[0] = os.path.dirname(sys.executable)  # The console script has this, and cannot import from tests/.
    preload()
    serve(socket.socket(fileno=int(sys.argv[1])))
