"""The templates that a sweep keeps alive, and what each is started with."""

from __future__ import annotations

import importlib.util
import json
import os
import socket
import subprocess
import sys
import time
from typing import Any

from runner.core.task import Job, Task, digest
from runner.engine.processes.capture import Capture
from runner.engine.processes.worker import TaskEnded, Worker, how_it_ended, last_lines
from runner.worker import boot
from runner.worker.channel import Channel

MAX_TEMPLATES = 8  # each holds a framework's few hundred megabytes
MIN_LOAD_S = 120.0  # importing a framework from a cold network disk is slow, whatever a round's timeout
BORROWED = ("threadpoolctl", "pynvml", "colorlog")


def worker_variables(task: Task) -> dict[str, str]:
    """What is added to a worker's environment before anything is imported."""
    pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUM_CPU_THREADS")
    variables = dict.fromkeys((*pools, "POCL_MAX_PTHREAD_COUNT"), str(task.threads))
    # glibc raises these as a process frees large blocks, which can make the same add twenty times faster. They are
    # fixed where a long-running process ends up. Without the pad, a thread's heap is unmapped whenever it is empty.
    for name, value in (("MMAP_THRESHOLD", 2**25), ("TRIM_THRESHOLD", 2**26), ("TOP_PAD", 2**26)):
        variables[f"MALLOC_{name}_"] = os.environ.get(f"MALLOC_{name}_", str(value))
    if task.device_kind == "cuda" and not task.tf32:
        variables["NVIDIA_TF32_OVERRIDE"] = "0"  # also reaches the libraries that a framework's own switch misses
    return variables | task.env


def template_key(job: Job) -> str:
    task = job.task
    imports = task.mode, task.passes.replace("both", "backward")
    return digest([task.python, job.backend_class, task.device_kind, imports, worker_variables(task), job.revision])


def sharing_key(job: Job) -> str | None:
    """Tasks with the same key may have their rounds in one process, which opens the device once for all of them.

    None for what leaves a trace in a process: the user's code, a compiler, a profiler, a change of folder or logging.
    """
    task, is_ours = job.task, all(each.startswith("runner.") for each in (job.workload_class, job.backend_class))
    keeps_apart = (
        job.declared.subjects,
        job.declared.processes,
        job.profile,
        job.measure.duration,
        job.chdir,
        job.logging,
    )
    if not is_ours or any(keeps_apart) or task.mode == "compiled":
        return None
    return digest([template_key(job), task.device, task.tf32, task.dtype])


class Template:
    def __init__(self, job: Job) -> None:
        self._task, self._ready = job.task, False
        self._failure: TaskEnded | None = None
        self._log = Capture()
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        borrowed = {name: spec.origin for name in BORROWED if (spec := importlib.util.find_spec(name))}
        orders = {
            "descriptor": theirs.fileno(),
            "backend": job.backend_class,
            "borrowed": borrowed,
            "revision": job.revision,
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        python = job.task.python or sys.executable
        self._process: subprocess.Popen[bytes] | None = None
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [python, boot.__file__, json.dumps({**orders, "task": job.task.to_json()})],
                    env={**inherited, "PYTHONUNBUFFERED": "1", **worker_variables(job.task)},
                    stdin=subprocess.DEVNULL,
                    stdout=self._log.descriptor,
                    stderr=self._log.descriptor,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            except OSError as error:
                self._failure = TaskEnded("failed", f"cannot start {python}: {error.strerror}")
        os.close(self._log.descriptor)

    @property
    def died(self) -> bool:
        """It worked, and has since been killed. One that never worked is not tried again."""
        return self._ready and self._process is not None and self._process.poll() is not None

    def wait_ready(self, timeout_s: float) -> None:
        if not self._ready and self._failure is None:
            self._failure = self._load(max(timeout_s, MIN_LOAD_S))
            self._ready = self._failure is None

    def start_worker(self, timeout_s: float, **request: Any) -> Worker:
        self.wait_ready(timeout_s)
        if self._failure is not None:
            raise self._failure
        return Worker(self._channel.socket, timeout_s, request)

    def stop(self) -> None:
        self._channel.close()
        if self._process is not None:
            self._process.terminate()

    def join(self, deadline: float) -> None:
        if self._process is not None:
            try:
                self._process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _load(self, timeout_s: float) -> TaskEnded | None:
        assert self._process is not None
        framework = self._task.framework
        try:
            message = self._channel.receive(time.monotonic() + timeout_s)
        except TimeoutError:
            self._process.kill()
            return TaskEnded("failed", f"importing {framework} timed out after {timeout_s:g} s", self._log.contents())
        if message is None:
            cause, log = how_it_ended(self._process.wait()), self._log.contents()
            return TaskEnded("failed", f"while importing {framework}, the process {cause}{last_lines(log)}", log)
        if message["kind"] == "ready":
            return None
        where = f" in {self._task.python}" if self._task.python else ""
        if message["kind"] == "too_old":
            remedy = "Give framework.python one of {}.{} or newer.".format(*boot.OLDEST_PYTHON)
            return TaskEnded("skipped", f"{self._task.python} is Python {message['python']}. {remedy}")
        if (absent := message["absent"]) in (framework, "numpy"):
            remedy = f"pip install {'paddlepaddle' if absent == 'paddle' else absent}"
            return TaskEnded(
                "skipped", f"{absent} is not installed{where}. Install it ({remedy}), or use another framework."
            )
        return TaskEnded("skipped", f"{framework} cannot be imported{where}: {message['error']}. Install it again.")


class Pool:
    """The templates that are alive, by what they were started with."""

    def __init__(self) -> None:
        self._templates: dict[str, Template] = {}
        self._workers: list[Worker] = []
        self._shared: tuple[Worker, str, set[str]] | None = None  # with its key, and the tasks that it has had

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _template(self, job: Job) -> Template:
        """Starts it if need be, without waiting."""
        key = template_key(job)
        if key in self._templates and self._templates[key].died:
            self._close([key])
        template = self._templates.pop(key) if key in self._templates else Template(job)
        self._templates[key] = template  # at the end, as the most recently used
        self._close(list(self._templates)[:-MAX_TEMPLATES])
        return self._templates[key]

    def load(self, jobs: list[Job]) -> None:
        """Imports what these jobs need, side by side, and waits for it."""
        for job, template in [(job, self._template(job)) for job in jobs]:
            template.wait_ready(job.timeout)

    def start(self, job: Job, mode: str, shares: bool = False, **request: Any) -> Worker:
        """One that `shares` gets the last worker if that has not had this task yet."""
        key, timeout_s = sharing_key(job) if shares else None, job.timeout + (job.measure.duration or 0)
        request = {"job": job.to_json(), "mode": mode, "stays": bool(key), **request}
        if self._shared and self._shared[0].stays and key == self._shared[1] and job.key not in self._shared[2]:
            self._shared[2].add(job.key)
            self._shared[0].ask_again(timeout_s, request)
            return self._shared[0]
        worker = self._template(job).start_worker(timeout_s, **request)
        self.settle()  # the last one ends while this one is forked; it does nothing until it is first heard
        self._workers.append(worker)
        self._shared = (worker, key, {job.key}) if key else None
        return worker

    def settle(self) -> None:
        """Returns when the workers that are done with have gone."""
        if self._shared and self._shared[0].stays:
            self._shared[0].end()
            self._shared = None
        for worker in [each for each in self._workers if each.leaving]:
            self._workers.remove(worker)
            worker.await_exit()

    def close(self) -> None:
        self._shared = None
        self._close(list(self._templates))
        while self._workers:
            self._workers.pop().channel.close()

    def _close(self, keys: list[str]) -> None:
        templates = [self._templates.pop(key) for key in keys]
        for template in templates:
            template.stop()
        deadline = time.monotonic() + 1
        for template in templates:
            template.join(deadline)
