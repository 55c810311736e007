"""A worker: a fresh process that answers a request, and ends unless it is asked to stay for another task's.

It needs only NumPy and its framework.
"""

from __future__ import annotations

import base64
import contextlib
import faulthandler
import gc
import importlib
import math
import os
import pkgutil
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import runner.workloads
from runner.backends.base import Backend
from runner.backends.group import Rendezvous
from runner.core.errors import NoRoom, Skip, Uncheckable, UsageError, WrongOutput
from runner.core.inputs import random_values
from runner.core.job_logging import configure_logging
from runner.core.loading import UserCode
from runner.core.task import Job, field_values
from runner.host import machine
from runner.worker import sampling
from runner.worker.channel import Channel, Message
from runner.worker.checking.output import Output
from runner.worker.checking.reference import ReferenceChecker
from runner.worker.facts import Facts
from runner.worker.memory import require_room
from runner.worker.revision import Revision
from runner.worker.timer import Block
from runner.worker.trial import Trial
from runner.workloads.base import Context
from runner.workloads.user.base import OWN_RUN, SetUp


def preload() -> None:
    """Imports in the template what every worker would otherwise import for itself."""
    for module in pkgutil.iter_modules(runner.workloads.__path__, "runner.workloads."):
        importlib.import_module(module.name)
    with contextlib.suppress(ImportError):
        importlib.import_module("threadpoolctl")
    machine.last_level_cache_bytes()
    random_values("", (1,), "float32", 0)  # NumPy sets its generators up on first use


def main(channel: Channel, backend_class: type[Backend]) -> NoReturn:
    faulthandler.enable(sys.stdout)  # into the log, but not over the last words on standard error
    with contextlib.suppress(OSError):  # if memory runs out, let it be this process and not the sweep that is killed
        (machine.PROC / "self/oom_score_adj").write_text("1000")
    pid = os.getpid()
    del sys.argv[1:]  # a user's file may parse them
    stays = True
    while stays and (request := channel.receive()) is not None:
        reply = (session := _Session(channel, request, backend_class)).answer()
        stays = request.get("stays", False) and reply["status"] in ("ok", "skipped") and session.release()
        del session
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() == pid:  # and not a child that the user's code forked
            channel.send(kind="done", stays=stays, **reply)
    os._exit(0)


class _Session:
    def __init__(self, channel: Channel, request: Message, backend_class: type[Backend]) -> None:
        self._channel, self._request, self._backend_class = channel, request, backend_class
        self._job = Job.from_json(request["job"])
        self._backend: Backend | None = None
        self._facts: Facts = {}
        self._is_cramped = False  # perhaps by what earlier tasks have left
        self._revision = Revision(self._job.revision) if self._job.revision else None
        self._code = UserCode(request.get("copies"), self._revision.moved if self._revision else lambda path: path)

    def answer(self) -> Message:
        try:
            reply = {"status": "ok", **getattr(self, f"_{self._request['mode']}")()}
        except Skip as error:
            self._is_cramped = isinstance(error, NoRoom)
            reply = {"status": "skipped", "reason": str(error) or "Skip was raised"}
        except WrongOutput as error:
            reply = {"status": "wrong", "reason": str(error)}
        except UsageError as error:
            reply = {"status": "failed", "reason": str(error)}
        except BaseException as error:
            lacking = self._backend.explain(error) if self._backend and isinstance(error, Exception) else None
            reply = {"status": "skipped", "reason": lacking}
            if not lacking:
                self._facts["is_bystander"] = bool(self._backend and self._backend.is_lost_peer(error))
                reply = {"status": "failed", "reason": _summary(error), "traceback": traceback.format_exc()}
        return {**reply, "facts": {**self._facts, "imported": self._code.imported()}}

    def release(self) -> bool:
        """Whether the process is as good as new."""
        if self._is_cramped:
            return False
        gc.collect()
        try:
            if self._backend:
                self._backend.release()
        except Exception:
            return False
        # The threads of the BLAS that checked this task go on spinning, and would take cores from the next.
        return not (self._backend and self._backend.on_cpu and self._request.get("first")) or machine.wait_until_idle()

    def _probe(self) -> Message:
        backend = self._backend_class
        counts = {kind: backend.count_devices(kind) for kind in (*backend.accelerators, "cpu")}
        return {
            "counts": counts,
            "best": backend.best_device(),
            "remedies": {kind: backend.remedy(kind) for kind in counts},
        }

    def _round(self) -> Message:
        trial = self._trial()
        with trial.load.running():
            trial.warm_up(self._request.get("warm_calls"), runs_in=True)
            blocks = trial.endure(duration, self._goes_on) if (duration := trial.measure.duration) else trial.take()
        return self._conclude(trial, blocks)

    def _goes_on(self, left_s: float) -> bool:
        self._channel.send(kind="progress", left_s=left_s)
        try:
            self._channel.receive(time.monotonic())  # the one order is to stop
        except TimeoutError:
            return True
        return False

    def _gauge(self) -> Message:
        """Whether it fits, and about how long an iteration takes."""
        workload, backend = self._open()
        require_room(workload.footprint(self._job.task, backend), self._job.task.device, backend.free_bytes())
        trial = Trial(self._job, workload, backend, Context(self._code), False, self._facts)
        return {
            "time_s": min(trial.block(1).timed_s for _ in range(2)),
            "hardware": backend.describe_device().get("name"),
        }

    def _steps(self) -> Message:
        """In step with others: it times the blocks that the parent orders, and no more."""
        machine.move_to(core := self._request.get("core"))
        trial = self._trial()
        if trial.recorder:  # only between steps, or the side that is checked would be the slower for it
            trial.recorder.every_s = math.inf
        trial.warm_up(self._request.get("warm_calls"))
        trial.timer.on_finding = lambda: self._channel.send(kind="found", findings=trial.operation.findings)
        blocks: list[Block] = []
        self._channel.send(
            kind="ready", blocks=[vars(block) for block in trial.warm_blocks[-1:]], queues=self._facts["queues"]
        )
        while (order := self._channel.receive()) is not None and order["kind"] == "step":
            with trial.load.running():  # only in its own steps: a rival is no stranger
                machine.move_to(core)
                if order.get("wake"):  # its threads and caches, after another process has had the machine
                    trial.block(1)
                blocks += (taken := [trial.block(iters) for iters in order["counts"]])
            if trial.recorder:
                trial.recorder.look()
            if self._request.get("times_device"):
                trial.time_device(taken[-1])
            self._channel.send(kind="taken", blocks=[vars(block) for block in taken], findings=trial.operation.findings)
        if order and order["kind"] == "endure":
            with trial.load.running():
                blocks = trial.endure(order["duration_s"], self._goes_on)
        return self._conclude(trial, blocks)

    def _judge(self) -> Message:
        """Of outputs that another worker kept: holds them against this job's reference, or its own function."""
        workload, backend = self._open()
        set_up, is_side = SetUp(self._job.task, backend, Context(self._code), workload.args), self._request["is_side"]
        make = partial(workload.candidate_operation if is_side else workload.reference_operation, set_up)
        is_own = not is_side and self._job.declared.check == OWN_RUN
        with open(self._channel.descriptors[0], "r+b") as file:
            outputs = [Output.load(file, each) for each in self._request["outputs"]]
            judge, own = ReferenceChecker(make, backend, self._request["tolerance"], is_own), None
            reply: Message = {}
            try:
                own = judge.begin(outputs[0])
                reply["error"] = max(filter(None, (_checked(judge, each) for each in outputs)), default=0.0)
                if self._request["slopes"]:
                    own = None  # the reference's own gradients are no excuse
                    reply["error"] = max(reply["error"], judge.check_slopes(outputs[0]))
            except Uncheckable as why:
                reply["unchecked"] = str(why)
            except WrongOutput as wrong:
                reply |= {"wrong": str(wrong), "own": own and own.save(file)}
                if self._request["modes_differ"] and judge.is_random():
                    reply = {"unchecked": "it draws random numbers, which a compiler draws differently"}
        if self._request["first"] and workload.counts_flops and not (is_side and self._job.task.mode == "compiled"):
            with contextlib.suppress(Exception):
                if judge.operation.prepare:
                    judge.operation.prepare()
                reply["flops"] = backend.count_flops(judge.operation.run)
        return {**reply, "reference_kind": judge.kind, "reference_time_s": judge.time_s}

    def _open(self) -> tuple[Any, Backend]:
        if self._job.chdir:
            os.chdir(self._request["directory"])
        if self._job.logging:
            configure_logging(self._job.logging, self._request["directory"])
        workload = self._code.load(self._job.workload_class)(**self._job.task.options)
        self._backend = self._backend_class(self._job.task)
        return workload, self._backend

    def _trial(self) -> Trial:
        request, (workload, backend) = self._request, self._open()
        if request.get("caches"):
            backend.load_caches(base64.b64decode(request["caches"]))
        shared = next(iter(self._channel.descriptors), None)
        rendezvous = Rendezvous(**request["rendezvous"], listener=shared) if "rendezvous" in request else None
        context, judged = Context(self._code, request.get("rank", 0), rendezvous), shared is not None
        return Trial(self._job, workload, backend, context, request["first"], self._facts, judged)

    def _conclude(self, trial: Trial, blocks: list[Block]) -> Message:
        taken = trial.conclude(blocks, self._request.get("company", 1))
        reply: Message = {"round": field_values(taken), "warnings": trial.warnings, "notes": trial.notes}
        reply["faults"] = trial.faults
        if self._revision:
            self._revision.verify()
        if trial.recorder and trial.recorder.judged:
            kept = sorted(
                {id(each): each for each in trial.recorder.kept.values()}.values(), key=lambda each: each.call
            )
            kept = kept if self._request.get("later_calls", True) else kept[:1]
            reply["digests"] = [each.digest() for each in kept]
            if not set(reply["digests"]) <= set(self._request.get("judged", ())):
                with open(self._channel.descriptors[0], "r+b") as file:
                    reply["outputs"] = [each.save(file) for each in kept]
        if trial.first:
            caches = trial.backend.save_caches()
            reply["caches"] = caches and base64.b64encode(caches).decode()
            may_skip = trial.backend.on_cpu and not trial.backend.compiles_eagerly and self._request.get("stays", False)
            reply["warm_calls"] = sampling.useful_warm_up(trial.warm_blocks, blocks, trial.measure.time, may_skip)
        return reply


def _checked(judge: ReferenceChecker, output: Output) -> float | None:
    try:
        return judge.check(output)
    except WrongOutput as wrong:
        if output.call == 1:
            raise
        when = "on new values in the same buffers" if output.draw else f"in iteration {output.call:,}"
        raise WrongOutput(f"right in its first iteration, but {when} {wrong}") from None


def _summary(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        text = f"sys.exit({error.code!r}) was called"
    else:
        text = " ".join(f"{type(error).__name__}: {error}".split())
        text = text if len(text) <= 500 else f"{text[:500]}…"
    libraries = (str(Path(__file__).parent.parent), sys.prefix, sys.base_prefix, "<")
    users = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    return f"{text} ({Path(users[-1].filename).name}, line {users[-1].lineno})" if users else text
