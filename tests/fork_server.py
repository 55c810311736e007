"""Saves the tests from importing the same libraries hundreds of times.

A brief sweep spends most of its time on imports: the command imports Hydra and MLflow, and each template imports a
framework. A fork server imports one such set once, and forks a process on request. `fork_client.py` makes the request,
and stands for the forked process until that ends.

One server forks the `tensorbench` command, and there is one for each entry of TEMPLATES. A forked process runs the same
entry point as a new interpreter would. A template still starts in a new interpreter if the command did, or if it is for
the user's own backend, an accelerator, several threads or a task that sets variables.
"""

import contextlib
import gc
import importlib
import json
import marshal
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace

from runner.core.loading import load
from runner.core.task import Task
from runner.engine.processes import template

# A module that is left out of these lists is imported by each command that needs it.
COMMAND_MODULES = [
    "runner.api.measuring",
    "runner.api.observers",
    "runner.cli.sweep",
    "runner.render.export",
    "runner.render.html.report",
    "runner.render.table",
]
MLFLOW_MODULES = ["alembic.command", "mlflow.store.db.utils", "sqlalchemy.dialects.sqlite"]

# Each server's backend. Where the backend's `preload` is slow, the server calls it for a task with these fields.
TEMPLATES = {
    "numpy": ("runner.backends.numpy.NumpyBackend", None),
    "torch": ("runner.backends.torch.TorchBackend", {"passes": "backward"}),
    "torch compiled": ("runner.backends.torch.TorchBackend", {"mode": "compiled"}),
    "tinygrad": ("runner.backends.tinygrad.TinygradBackend", {"mode": "eager"}),
    "paddle": ("runner.backends.paddle.PaddleBackend", None),
    "jax": ("runner.backends.jax.JaxBackend", None),
}
# No framework reads these variables while it is imported, so a template may differ from its server in them.
PER_TEST = {"TENSORBENCH_LOCK_DIR", "TENSORBENCH_CACHE_DIR", "PATH", "PWD", "OLDPWD", "SHLVL", "_"}


@contextlib.contextmanager
def running(env):
    """Starts the servers, which import nothing large until their first request. Yields the prefix for a command."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for name in ("command", *TEMPLATES):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(f"{folder}/{name}")
                listener.listen()
                server = subprocess.Popen(
                    [sys.executable, "-P", __file__, folder, name, str(listener.fileno())],
                    cwd="/",
                    env=env if name == "command" else template_env(env) | {"TENSORBENCH_CACHE_DIR": f"{folder}/cache"},
                    stdin=subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                )
            stack.enter_context(server)
            stack.callback(server.kill)  # An orderly exit would spend a second on tearing the libraries down.
        yield client_prefix(folder, "command")


def client_prefix(folder, name, *descriptors):
    client = str(Path(__file__).with_name("fork_client.py"))
    return [sys.executable, "-I", "-S", client, f"{folder}/{name}", ",".join(map(str, (0, 1, 2, *descriptors)))]


def template_env(env):
    """Returns the environment that the command gives to the template of a plain task with one thread."""
    return {**env, "PYTHONUNBUFFERED": "1", **template.worker_variables(Task("mm", "numpy", "cpu", 1, threads=1))}


class CommandServer:
    def __init__(self, folder):
        self.folder, self.template_env = folder, template_env(os.environ)

    def preload(self):
        for name in COMMAND_MODULES:
            importlib.import_module(name)

        from runner.tracking import mlflow_store
        from runner.tracking.address import Tracking

        mlflow_store.configure(timeout_s=60)  # Each command sets these variables again, in its own environment.
        mlflow_store.load(Tracking(None, "tensorbench"))
        for name in MLFLOW_MODULES:
            importlib.import_module(name)
        importlib.import_module("sqlalchemy.orm").configure_mappers()
        importlib.import_module("hydra.core.plugins").Plugins.instance()
        template.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": self.start_template})

    def run(self, argv, env, descriptors):
        from runner.cli import run

        os.environ.clear()
        os.environ.update(env)
        sys.argv[:] = argv
        run()

    def start_template(self, command, env, **options):
        """Takes the place of Popen where the command starts a template."""
        python, _, text = command
        orders = json.loads(text)
        task = orders["task"]
        name = task["framework"] + (" compiled" if (task["framework"], task["mode"]) == ("torch", "compiled") else "")
        changed = {variable for variable, _ in env.items() ^ self.template_env.items()}
        is_plain = python == sys.executable and not orders["revision"] and changed <= PER_TEST
        if is_plain and name in TEMPLATES and TEMPLATES[name][0] == orders["backend"] and task["device"] == "cpu":
            command = [*client_prefix(self.folder, name, orders["descriptor"]), *command[1:]]
        return subprocess.Popen(command, env=env, **options)


class TemplateServer:
    def __init__(self, name):
        self.target, self.fields = TEMPLATES[name]

    def preload(self):
        importlib.import_module("runner.worker.server").preload()
        with contextlib.suppress(ImportError):  # The template meets the same error, and reports it.
            backend = load(self.target)
            if self.fields:
                backend.preload(Task("mm", backend.name, "cpu", 1, **self.fields))

    def run(self, argv, env, descriptors):
        os.setsid()
        os.environ.update({name: env[name] for name in PER_TEST & env.keys()})
        boot, orders = argv
        sys.argv[:] = [boot, json.dumps(json.loads(orders) | {"descriptor": descriptors[0]})]
        runpy.run_path(boot, run_name="__main__")


def serve(server, listener):
    """Forks a process for each client, until pytest ends and so closes our standard input."""
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        return
    gc.disable()
    server.preload()
    gc.freeze()  # Otherwise a collection in a fork would write to every page, and so copy it.
    gc.enable()
    pids = {}  # by client
    while sys.stdin not in (ready := select.select([listener, sys.stdin, *pids], [], [], 0.01 if pids else None)[0]):
        for client, pid in list(pids.items()):
            if relay(client, pid, has_spoken=client in ready):
                del pids[client]
                client.close()
        if listener in ready:
            client = listener.accept()[0]
            if pid := fork(server, client, unneeded=[listener, client, *pids]):
                pids[client] = pid
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)


def fork(server, client, unneeded):
    """Starts the process that the client asks for. Returns its pid, or None if the client has gone."""
    descriptors = socket.recv_fds(client, 1, 4)[1]
    try:
        with client.makefile("rb") as request:
            argv, folder, env = marshal.load(request)
        client.sendall(b"!")
    except (EOFError, OSError):
        pid = None
    else:
        pid = os.fork()
    if pid != 0:
        for descriptor in descriptors:
            os.close(descriptor)
        return pid
    try:
        for inherited in unneeded:
            inherited.close()
        for number, descriptor in enumerate(descriptors[:3]):
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.chdir(folder)
        server.run(argv, env, descriptors[3:])
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # A forked process must never return into the server's loop.


def relay(client, pid, has_spoken):
    """Passes the client's SIGTERM or its death on to the process, and the exit status back. Says whether it ended."""
    if has_spoken:
        is_alive = False
        with contextlib.suppress(OSError):
            is_alive = bool(client.recv(1))
        os.kill(pid, signal.SIGTERM if is_alive else signal.SIGKILL)
    ended, status = os.waitpid(pid, os.WNOHANG)
    if ended:
        with contextlib.suppress(OSError):
            client.sendall(b"%d" % os.waitstatus_to_exitcode(status))
    return bool(ended)


if __name__ == "__main__":
    folder, name, descriptor = sys.argv[1:]
    serve(CommandServer(folder) if name == "command" else TemplateServer(name), socket.socket(fileno=int(descriptor)))
