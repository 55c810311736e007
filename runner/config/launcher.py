"""Hands calls to one of Hydra's launchers, such as joblib or submitit, a job for each."""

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
from omegaconf import DictConfig, OmegaConf, flag_override

from runner.config.composition.composer import Composer, Sources
from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.values.overrides import override
from runner.host import slurm

QUEUE_POLL_S = 3.0


@dataclass(frozen=True)
class Call:
    """One of the launcher's jobs."""

    numbers: list[int]
    nodes: int = 1
    host: str | None = None


@dataclass(frozen=True)
class _Function:
    function: Callable[[list[int]], None]

    def __call__(self, config: DictConfig) -> None:
        self.function(list(config.launched))


class Launch:
    """Calls `function` with the numbers of each call, elsewhere. The launcher blocks, so it gets a thread."""

    def __init__(
        self,
        launcher: dict[str, Any],
        folder: Path,
        function: Callable[[list[int]], None],
        calls: Sequence[Call],
        on_slurm: bool,
    ) -> None:
        self._launcher, self._calls, self._on_slurm = launcher, calls, on_slurm
        self._submitted: dict[int, Any] = {}  # submitit's jobs, by the place of their call
        self._refused: dict[int, BaseException] = {}
        self._left: set[int] = set()  # the queue, as last seen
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
                hydra_context=context, task_function=_Function(function), config=config
            )
        self._thread = threading.Thread(target=self._launch, daemon=True)
        self._thread.start()

    def ended(self, wait_s: float) -> set[int]:
        """The places of the calls that will do no more. A job that Slurm has preempted and requeued is not one."""
        # submitit gives up at the first job that dies, and waits for ever on one that leaves no word.
        has_jobs = bool(self._submitted or self._refused)
        self._thread.join(wait_s) if self._thread.is_alive() or not has_jobs else time.sleep(wait_s)
        if not self._thread.is_alive() and not (self._submitted and (self._errors or self._on_slurm)):
            return set(range(len(self._calls)))
        submitted = dict(self._submitted)
        if not self._on_slurm:
            return {place for place, job in submitted.items() if job.done()}
        if time.monotonic() - self._polled_at > QUEUE_POLL_S:
            if (queued := slurm.queued()) is not None:
                self._left = {place for place, job in submitted.items() if str(job.job_id) not in queued}
                self._give_up([place for place, job in submitted.items() if queued.get(str(job.job_id)) == "PENDING"])
            self._polled_at = time.monotonic()
        return self._left | set(self._refused)

    def cause(self, place: int) -> str:
        """Of a call that ended before its work was done."""
        errors = [self._refused[place]] if place in self._refused else self._errors
        if (job := self._submitted.get(place)) and self._on_slurm and place not in self._refused:
            errors = []
            with contextlib.suppress(Exception):
                outcome = pickle.loads(job.paths.result_pickle.read_bytes())[1]
                errors = [getattr(outcome, "_return_value", None) or RuntimeError(outcome.strip().splitlines()[-1])]
        texts = [f"{type(error).__name__}: {error}".removeprefix("RuntimeError: ") for error in errors]
        lines = [line.strip() for text in texts for line in text.splitlines() if line.strip()]
        return " ".join(lines[:3])[:400] or "it was cancelled, ran out of time or lost its node"

    def cancel(self) -> None:
        self._cancelled = True
        self._submitting.acquire(timeout=5)  # or the job that is on its way would be missed
        if self._on_slurm:
            return slurm.cancel(str(job.job_id) for job in self._submitted.values())
        for job in self._submitted.values():
            with contextlib.suppress(OSError, ValueError):
                os.kill(int(job.job_id), signal.SIGINT)

    def close(self) -> None:
        """joblib keeps its processes for another launch, and would report their semaphores as leaked."""
        if "joblib" in self._launcher["_target_"]:
            from joblib.externals.loky import reusable_executor

            self._thread.join(0 if self._cancelled else 10)
            if executor := reusable_executor._executor:
                executor.terminate(kill_workers=True)
            multiprocessing.util._run_finalizers(0)  # type: ignore[attr-defined]

    def _give_up(self, pending: list[int]) -> None:
        """A job would wait for ever for a host that has gone out of service. It has an array to itself."""
        hosts = {place: host for place in pending if (host := self._calls[place].host)}
        troubles = (slurm.node_problems() or {}) if hosts else {}
        for place, host in hosts.items():
            if state := troubles.get(host):
                slurm.cancel([str(self._submitted[place].job_id)])
                self._refused[place] = RuntimeError(f"Slurm has {host} as {state}")

    def _launch(self) -> None:
        overrides = [[f"+launched={call.numbers}"] for call in self._calls]
        try:
            with self._placing_jobs():
                returns = [each._return_value for each in self._plugin.launch(overrides, initial_job_idx=0)]
            self._errors = [each for each in returns if isinstance(each, BaseException)]
        except BaseException as error:
            self._errors = [error]

    @contextlib.contextmanager
    def _placing_jobs(self) -> Iterator[None]:
        """Hydra's launcher makes one array, and keeps submitit's jobs to itself. So its submission is ours."""
        if "submitit" not in self._launcher["_target_"]:
            yield
            return
        import submitit

        logging.getLogger("submitit").setLevel(logging.CRITICAL)  # it warns at every poll of a cluster with no sacct
        warnings.filterwarnings("ignore", module="submitit")

        def map_array(executor: Any, function: Any, *columns: Any) -> Any:
            del submitit.AutoExecutor.map_array  # which leaves the one that it inherits
            for places in self._arrays():
                with self._submitting:
                    if not self._cancelled:
                        self._submit(executor, places, function, [[each[n] for n in places] for each in columns])
            return [] if self._on_slurm else list(self._submitted.values())  # Slurm's queue says when they end

        submitit.AutoExecutor.map_array = map_array
        try:
            yield
        finally:
            if vars(submitit.AutoExecutor).get("map_array") is map_array:
                del submitit.AutoExecutor.map_array

    def _arrays(self) -> Iterator[list[int]]:
        alike: dict[object, list[int]] = {}
        for place, call in enumerate(self._calls):
            alike.setdefault((call.nodes, call.host), []).append(place)
        most = slurm.largest_array() if self._on_slurm else len(self._calls)
        return (places[start : start + most] for places in alike.values() for start in range(0, len(places), most))

    def _submit(self, executor: Any, places: list[int], function: Any, columns: list[list[Any]]) -> None:
        call, given = self._calls[places[0]], self._launcher.get("additional_parameters") or {}
        if self._on_slurm:
            own = {**given, "nodelist": call.host} if call.host else given
            executor.update_parameters(nodes=call.nodes, tasks_per_node=1, slurm_additional_parameters=own)
        try:
            self._submitted |= dict(zip(places, executor.map_array(function, *columns), strict=True))
        except Exception as error:
            self._refused |= dict.fromkeys(places, error)
