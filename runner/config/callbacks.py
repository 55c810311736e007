"""Calls Hydra's callbacks, for which each task is one job.

They run in the process that the user started, at moments when nothing is being timed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.composition.trees import as_config
from runner.config.points import locate
from runner.config.sweep import Sweep
from runner.core.errors import UsageError, running_users_code
from runner.core.loading import load
from runner.core.result import Result
from runner.core.task import Job


class Callbacks:
    """The callbacks of one sweep. Their classes are loaded at once, so a mistake shows before anything is written."""

    def __init__(self, sweeps: dict[str | None, Sweep], warn: Callable[[str], None]) -> None:
        """`sweeps` has one sweep for each side of `ab`, and otherwise a single one under None."""
        self._sweeps, self._warn, self._sweep = sweeps, warn, next(iter(sweeps.values()))
        self._kind = "multirun" if self._sweep.is_multirun else "run"
        self._instances: dict[str, Any] = {}
        self._started: dict[str, DictConfig] = {}
        self._classes = {}
        for name, given in (self._sweep.first_point()["hydra"]["callbacks"] or {}).items():
            if given is not None:
                if not isinstance(given, dict) or not isinstance(target := given.get("_target_"), str):
                    raise UsageError(f"hydra.callbacks.{name} needs a `_target_`, naming its class.")
                with running_users_code(f"loading hydra.callbacks.{name}"):
                    self._classes[name] = load(locate(target, "callback", tuple(self._sweep.composer.folders)))

    def begin(self, first: Job, folder: Path) -> None:
        self._first, self._folder = first, folder
        for name, cls in self._classes.items():
            with running_users_code(f"hydra.callbacks.{name}"), as_usage_errors():
                self._instances[name] = instantiate(self._config(first).hydra.callbacks[name], _target_=cls)
        if self._instances:
            self._notify(f"on_{self._kind}_start", config=self._config(first))

    def job_begins(self, job: Job) -> None:
        if self._instances and job.key not in self._started:
            (self._folder / (job.directory or ".")).mkdir(parents=True, exist_ok=True)
            self._started[job.key] = self._config(job)
            self._notify("on_job_start", config=self._started[job.key], task_function=None)

    def job_ended(self, job: Job, result: Result) -> None:
        """Reports the result as `export` gives it. A wrong or failed result is reported as an error."""
        if self._instances:
            self.job_begins(job)
            del self._started[job.key]
            config, failed = self._config(job), result.status in ("wrong", "failed")
            outcome = JobReturn(
                overrides=list(config.hydra.overrides.task),
                cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
                hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
                working_dir=config.hydra.runtime["output_dir" if job.chdir else "cwd"],
                task_name=config.hydra.job.name,
                status=JobStatus.FAILED if failed else JobStatus.COMPLETED,
            )
            outcome.return_value = RuntimeError(f"{result.status}: {result.reason}") if failed else result.summary()
            self._notify("on_job_end", config=config, job_return=outcome)

    def end(self) -> None:
        if self._instances:
            self._notify(f"on_{self._kind}_end", config=self._config(self._first))

    def _config(self, job: Job) -> DictConfig:
        return as_config(self._sweeps[job.side].tree_of(job, self._folder))

    def _notify(self, event: str, **arguments: Any) -> None:
        """Calls each callback, in reverse order for an `_end` event. As in Hydra, an error only gives a warning."""
        for name, callback in list(self._instances.items())[:: -1 if event.endswith("_end") else 1]:
            try:
                with running_users_code(f"{event} of hydra.callbacks.{name}"), contextlib.chdir(Path.cwd()):
                    getattr(callback, event, lambda **_: None)(**arguments)
            except UsageError as error:
                self._warn(str(error))
