"""Hands calls to one of Hydra's launchers, such as joblib or submitit, a job for each."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import subprocess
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

from runner.config.composer import Composer, Sources
from runner.config.hydra_calls import guarded

QUEUE_POLL_S = 3.0


@dataclass(frozen=True)
class _Call:
    function: Callable[[Any], Any]

    def __call__(self, config: DictConfig) -> Any:
        return self.function(config.launched)


class Launch:
    """Calls `function` with each argument, elsewhere. The launcher blocks, so it gets a thread."""

    def __init__(
        self,
        launcher: dict[str, Any],
        folder: Path,
        function: Callable[[Any], Any],
        arguments: Sequence[int],
        on_slurm: bool,
    ) -> None:
        self._launcher, self._on_slurm = launcher, on_slurm
        self._submitted: list[Any] = []  # submitit's jobs
        self._polled_at, self._queued = 0.0, True
        self.returns: list[Any] = []
        self.error: BaseException | None = None
        quoted = str(folder).replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\${")
        quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
        settings = [*quiet, "hydra.output_subdir=null", "hydra.sweep.subdir=."]
        composer = Composer(Sources(), [*settings, f"hydra.sweep.dir='{quoted}'"])
        with guarded():
            config = composer.hydra.compose_config("config", composer.hydra_overrides, run_mode=RunMode.MULTIRUN)
            with flag_override(config.hydra, ["readonly", "struct"], [False, False]):
                config.hydra.launcher = OmegaConf.create(launcher)
            context = HydraContext(composer.hydra.config_loader, Callbacks(config))
            self._plugin = Plugins.instance().instantiate_launcher(
                hydra_context=context, task_function=_Call(function), config=config
            )
        self._thread = threading.Thread(
            target=self._launch, args=([[f"+launched={each}"] for each in arguments],), daemon=True
        )
        self._thread.start()

    @property
    def errors(self) -> list[BaseException]:
        raised = [self.error, *(each._return_value for each in self.returns)]
        return [each for each in raised if isinstance(each, BaseException)]

    def is_over(self, wait_s: float) -> bool:
        """submitit gives up at the first job that dies, and waits for ever on one that leaves no word."""
        if self._thread.is_alive():
            self._thread.join(wait_s)
        elif self.error is not None and self._submitted:
            time.sleep(wait_s)
        if not self._thread.is_alive() and (self.error is None or not self._submitted):
            return True
        return bool(self._submitted) and not self._any_left()

    def settle(self) -> None:
        """Gives the launcher a moment to collect what finished jobs returned."""
        self._thread.join(5)

    def cancel(self) -> None:
        if self._on_slurm and self._submitted:
            _slurm("scancel", *self._array_ids(), timeout_s=1)
        elif self._submitted:
            for job in self._submitted:
                with contextlib.suppress(OSError, ValueError):
                    os.kill(int(job.job_id), signal.SIGINT)

    def _launch(self, overrides: list[list[str]]) -> None:
        try:
            with self._noting_jobs():
                self.returns = list(self._plugin.launch(overrides, initial_job_idx=0))
        except BaseException as error:
            self.error = error

    @contextlib.contextmanager
    def _noting_jobs(self) -> Iterator[None]:
        """Hydra's launcher keeps submitit's jobs to itself, and they are needed to wait for the rest or to cancel."""
        if "submitit" not in self._launcher["_target_"]:
            yield
            return
        import submitit

        logging.getLogger("submitit").setLevel(logging.CRITICAL)  # it warns at every poll of a cluster with no sacct
        warnings.filterwarnings("ignore", module="submitit")
        original = submitit.AutoExecutor.map_array

        def map_array(executor: Any, *arguments: Any) -> Any:
            self._submitted = original(executor, *arguments)
            return self._submitted

        submitit.AutoExecutor.map_array = map_array
        try:
            yield
        finally:
            submitit.AutoExecutor.map_array = original

    def _any_left(self) -> bool:
        if not self._on_slurm:
            return not all(job.done() for job in self._submitted)
        if time.monotonic() - self._polled_at > QUEUE_POLL_S:
            listing, self._polled_at = _slurm("squeue", "--noheader", "--format=%F", "--me"), time.monotonic()
            self._queued = listing is None or bool(set(listing.split()) & self._array_ids())
        return self._queued

    def _array_ids(self) -> set[str]:
        return {str(job.job_id).partition("_")[0] for job in self._submitted}


def _slurm(*command: str, timeout_s: float = 30) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
