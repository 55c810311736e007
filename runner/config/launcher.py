"""Runs calls of a function through one of Hydra's launchers, such as joblib or submitit. Each call is one job."""

from __future__ import annotations

import contextlib
import logging
import multiprocessing.util
import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf, flag_override

from runner.config.composition.composer import Composer, Sources
from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.values.overrides import override
from runner.core.grouping import grouped
from runner.host import slurm

QUEUE_POLL_S = 3.0


@dataclass(frozen=True)
class Call:
    """The argument of one call, and the nodes that its job needs."""

    numbers: list[int]
    nodes: int = 1
    host: str | None = None


class Launch:
    """Has the launcher call `function` with the numbers of each call. The launcher blocks, so it runs in a thread.

    The methods refer to a call by its index in `calls`.
    """

    def __init__(
        self,
        launcher: dict[str, Any],
        folder: Path,
        function: Callable[[list[int]], None],
        calls: Sequence[Call],
        on_slurm: bool,
    ) -> None:
        self._launcher, self._calls, self._on_slurm = launcher, calls, on_slurm
        self._submitted: dict[int, Any] = {}  # submitit's job for each call
        self._refused: dict[int, BaseException] = {}  # why a call's job could not be submitted, or can never start
        self._left_queue: set[int] = set()  # the calls whose jobs had left Slurm's queue when it was last read
        self._submitting, self._cancelled, self._polled_at = threading.Lock(), False, 0.0
        self._errors: list[BaseException] = []
        quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
        settings = [*quiet, "hydra.output_subdir=null", "hydra.sweep.subdir=."]
        composer = Composer(Sources(), [*settings, override("hydra.sweep.dir", str(folder))])
        with as_usage_errors():
            config = composer.hydra.compose_config("config", composer.hydra_overrides, run_mode=RunMode.MULTIRUN)
            with flag_override(config.hydra, ["readonly", "struct"], [False, False]):
                config.hydra.launcher = OmegaConf.create(launcher)
            context = HydraContext(composer.hydra.config_loader, Callbacks(config))
            self._plugin = Plugins.instance().instantiate_launcher(
                hydra_context=context, task_function=lambda job: function(list(job.launched)), config=config
            )
        self._thread = threading.Thread(target=self._launch, daemon=True)
        self._thread.start()

    def ended(self, wait_s: float) -> set[int]:
        """Waits up to `wait_s`, and returns the calls that have ended. A job that Slurm has requeued has not ended."""
        # The thread alone does not tell: submitit gives up at the first job that dies, and waits for ever for a job
        # that writes no result.
        has_jobs = bool(self._submitted or self._refused)
        self._thread.join(wait_s) if self._thread.is_alive() or not has_jobs else time.sleep(wait_s)
        if not self._thread.is_alive() and not (self._submitted and (self._errors or self._on_slurm)):
            return set(range(len(self._calls)))
        submitted = dict(self._submitted)
        if not self._on_slurm:
            return {index for index, job in submitted.items() if job.done()}
        if time.monotonic() - self._polled_at > QUEUE_POLL_S:
            if (queued := slurm.queued()) is not None:
                self._left_queue = {index for index, job in submitted.items() if str(job.job_id) not in queued}
                self._cancel_stuck(
                    [index for index, job in submitted.items() if queued.get(str(job.job_id)) == "PENDING"]
                )
            self._polled_at = time.monotonic()
        return self._left_queue | set(self._refused)

    def cause(self, index: int) -> str:
        """Says why a call ended before its work was done."""
        errors = [self._refused[index]] if index in self._refused else self._errors
        if (job := self._submitted.get(index)) and self._on_slurm and index not in self._refused:
            errors = []
            with contextlib.suppress(Exception):
                outcome = pickle.loads(job.paths.result_pickle.read_bytes())[1]
                errors = [getattr(outcome, "_return_value", None) or RuntimeError(outcome.strip().splitlines()[-1])]
        texts = [f"{type(error).__name__}: {error}".removeprefix("RuntimeError: ") for error in errors]
        lines = [line.strip() for text in texts for line in text.splitlines() if line.strip()]
        return " ".join(lines[:3])[:400] or "it was cancelled, ran out of time or lost its node"

    def cancel(self) -> None:
        self._cancelled = True
        self._submitting.acquire(timeout=5)  # otherwise a job that is just being submitted would be missed
        if self._on_slurm:
            return slurm.cancel(str(job.job_id) for job in self._submitted.values())
        for job in self._submitted.values():
            with contextlib.suppress(OSError, ValueError):
                os.kill(int(job.job_id), signal.SIGINT)

    def close(self) -> None:
        """Ends joblib's processes. It would keep them for another launch, and report their semaphores as leaked."""
        if "joblib" in self._launcher["_target_"]:
            from joblib.externals.loky import reusable_executor

            self._thread.join(0 if self._cancelled else 10)
            if executor := reusable_executor._executor:
                executor.terminate(kill_workers=True)
            multiprocessing.util._run_finalizers(0)  # type: ignore[attr-defined]

    def _cancel_stuck(self, pending: list[int]) -> None:
        """Cancels the pending jobs whose host has gone out of service, since they would wait for ever."""
        hosts = {index: host for index in pending if (host := self._calls[index].host)}
        problems = (slurm.node_problems() or {}) if hosts else {}
        for index, host in hosts.items():
            if state := problems.get(host):
                slurm.cancel([str(self._submitted[index].job_id)])
                self._refused[index] = RuntimeError(f"Slurm has {host} as {state}")

    def _launch(self) -> None:
        overrides = [[f"+launched={call.numbers}"] for call in self._calls]
        try:
            with self._placing_jobs():
                returns = [job._return_value for job in self._plugin.launch(overrides, initial_job_idx=0)]
            self._errors = [value for value in returns if isinstance(value, BaseException)]
        except BaseException as error:
            self._errors = [error]

    @contextlib.contextmanager
    def _placing_jobs(self) -> Iterator[None]:
        """Replaces submitit's `map_array` for one call, so that each job gets its own nodes and host.

        Hydra's launcher would put all the jobs in one array, and gives no access to them.
        """
        if "submitit" not in self._launcher["_target_"]:
            yield
            return
        import submitit

        logging.getLogger("submitit").setLevel(logging.CRITICAL)  # it warns at every poll of a cluster with no sacct
        warnings.filterwarnings("ignore", module="submitit")

        def map_array(executor: Any, function: Any, *columns: Any) -> Any:
            del submitit.AutoExecutor.map_array  # this uncovers the method that the class inherits
            for indices in self._arrays():
                with self._submitting:
                    if not self._cancelled:
                        self._submit(executor, indices, function, columns)
            return [] if self._on_slurm else list(self._submitted.values())  # Slurm's queue says when they end

        submitit.AutoExecutor.map_array = map_array
        try:
            yield
        finally:
            if vars(submitit.AutoExecutor).get("map_array") is map_array:
                del submitit.AutoExecutor.map_array

    def _arrays(self) -> Iterator[list[int]]:
        """Divides the calls into job arrays. The jobs of one array need the same nodes and host."""
        alike = grouped(range(len(self._calls)), lambda index: (self._calls[index].nodes, self._calls[index].host))
        most = slurm.largest_array() if self._on_slurm else len(self._calls)
        return (indices[start : start + most] for indices in alike.values() for start in range(0, len(indices), most))

    def _submit(self, executor: Any, indices: list[int], function: Any, columns: Any) -> None:
        """Submits these calls as one array. `columns` has a sequence for each parameter, with an item for each call."""
        call, given = self._calls[indices[0]], self._launcher.get("additional_parameters") or {}
        if self._on_slurm:
            own = {**given, "nodelist": call.host} if call.host else given
            executor.update_parameters(nodes=call.nodes, tasks_per_node=1, slurm_additional_parameters=own)
        try:
            jobs = executor.map_array(function, *([column[index] for index in indices] for column in columns))
            self._submitted |= dict(zip(indices, jobs, strict=True))
        except Exception as error:
            self._refused |= dict.fromkeys(indices, error)
