"""Which of Hydra's own settings a sweep can honour. The others are refused by name, never ignored."""

from __future__ import annotations

import contextlib
import logging
import sys
from typing import Any

from hydra.core.utils import configure_log
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from runner.config.axes import Axis, parse_values
from runner.config.spellings import canonical_key
from runner.core.errors import UsageError
from runner.core.task import flatten

BASIC_LAUNCHER = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"
BASIC_SWEEPER = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"

_FOLDER = "a sweep has one folder, <output_dir>/<name>. Set those two keys"

# A setting, the values that change nothing, and why another cannot work.
REFUSED: list[tuple[str, tuple[Any, ...], str]] = [
    ("run.dir", ("outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}",), _FOLDER),
    ("sweep.dir", ("multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}",), _FOLDER),
    ("sweep.subdir", ("${hydra.job.num}",), _FOLDER),
    ("sweep.mode", (None,), "a sweep's folder follows the umask. Set that"),
    ("output_subdir", (".hydra", None), "the config is stored in the sweep's folder, as config.yaml and tasks.json"),
    ("job.chdir", (None, False), "workers run where the command was typed, so that relative paths hold"),
    ("callbacks", ({}, None), "a task is many processes, not one Hydra job. Act on `tensorbench export` instead"),
    ("sweeper._target_", (BASIC_SWEEPER,), "every task is resolved before any runs. List the values, or use range()"),
    ("sweeper.max_batch_size", (None,), "tasks are handed over all at once. Limit the launcher instead"),
]


def check(config: DictConfig, overrides: list[str]) -> None:
    node: Any = OmegaConf.to_container(config.hydra)
    for name, harmless, why in REFUSED:
        value = node
        for part in name.split("."):
            value = (value or {}).get(part)
        if value not in harmless:
            shown = "hydra/sweeper" if name == "sweeper._target_" else f"hydra.{name}"
            raise UsageError(f"{shown} is not supported: {why}.")
    logging_changed = any(each.lstrip("+~").startswith("hydra.job_logging") for each in overrides)
    if logging_changed or config.hydra.runtime.choices.get("hydra/job_logging") not in ("default", "none", "disabled"):
        raise UsageError(
            "hydra/job_logging is not supported: what a task prints is kept in the sweep's folder, under logs/."
        )


def axes(config: DictConfig) -> list[Axis]:
    """What `hydra.sweeper.params` and `hydra.job.env_set` ask for. The command line wins over both."""
    params, variables = (
        flatten(OmegaConf.to_container(node) if node else {})  # type: ignore[arg-type]
        for node in (config.hydra.sweeper.get("params"), config.hydra.job.env_set)
    )
    found = [Axis.of(f"env.{name}", [value], "hydra.job.env_set") for name, value in variables.items()]
    for key, text in params.items():
        found.append(
            parse_values(canonical_key(key.lstrip("+")), str(text), "hydra.sweeper.params", key.startswith("+"))
        )
    return found


def launcher(config: DictConfig) -> dict[str, Any] | None:
    """Its config, or None for the basic launcher. Its own folder is left to be filled in when it is used."""
    if config.hydra.launcher._target_ == BASIC_LAUNCHER:
        return None
    raw: Any = OmegaConf.to_container(config.hydra.launcher)
    resolved: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
    return {key: value if "${hydra.sweep.dir}" in str(value) else resolved[key] for key, value in raw.items()}


def configure_logging(config: DictConfig) -> None:
    """Hydra's log goes to standard error like ours, whatever its config says: standard output is for results."""
    if config.hydra.verbose or any("hydra_logging" in each for each in config.hydra.overrides.hydra):
        with contextlib.redirect_stdout(sys.stderr):
            configure_log(config.hydra.hydra_logging, config.hydra.verbose)
        logging.getLogger("hydra").debug("composed with %s", dict(config.hydra.runtime.choices))


def wants_single_run(config: DictConfig) -> bool:
    return config.hydra.mode == RunMode.RUN
