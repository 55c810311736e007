"""Reads what Hydra's own settings ask of a sweep. A setting that cannot work is refused by name, never ignored."""

from __future__ import annotations

import contextlib
import logging
import sys
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import configure_log
from omegaconf import DictConfig, OmegaConf

from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.composition.trees import Tree, at, to_plain
from runner.config.values.axes import Axis, parse_values
from runner.config.values.spellings import canonical_key
from runner.core.errors import UsageError
from runner.core.task import flatten

_BASIC_LAUNCHER = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"
_BASIC_SWEEPER = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"

# Each setting that is not supported, with the one value that it may have, and why no other can work.
_UNSUPPORTED = {
    "sweep.mode": (None, "a sweep's folder follows the umask. Set the umask instead"),
    "sweeper._target_": (_BASIC_SWEEPER, "every task is resolved before any runs. List the values, or use range()"),
    "sweeper.max_batch_size": (None, "tasks are handed over all at once. Limit the launcher instead"),
}
_FOR_THE_WHOLE_SWEEP = ("run.dir", "sweep.dir", "output_subdir", "launcher", "callbacks", "hydra_logging")
_ADDING_AXES = ("sweeper.params", "job.env_set")
_MUST_NOT_VARY = {
    **dict.fromkeys(_FOR_THE_WHOLE_SWEEP, "Set it for all of them, in the primary config or on the command line"),
    **dict.fromkeys(_ADDING_AXES, "Put it in a group of yours, such as experiment, chosen on the command line"),
}


def check(tree: Tree, first: Tree, base: Tree) -> None:
    """Refuses the settings of one composition that are unsupported, or that differ between points where they cannot.

    `first` is the sweep's first composition, and `base` the one from which this point's axes were read.
    """
    for name, (allowed, reason) in _UNSUPPORTED.items():
        if at(tree["hydra"], name) != allowed:
            setting = "hydra/sweeper" if name == "sweeper._target_" else f"hydra.{name}"
            raise UsageError(f"{setting} is not supported: {reason}.")
    for name, remedy in _MUST_NOT_VARY.items():
        expected = base if name in _ADDING_AXES else first
        if at(tree["hydra"], name) != at(expected["hydra"], name):
            raise UsageError(f"hydra.{name} is set by a file that only some points of the sweep use. {remedy}.")


def axes(tree: Tree) -> list[Axis]:
    """Returns the axes of `hydra.job.env_set` and `hydra.sweeper.params`. The command line wins over both."""
    params, variables = (flatten(at(tree["hydra"], name) or {}) for name in _ADDING_AXES)
    axes = [Axis(f"env.{name}", "hydra.job.env_set").with_values([value]) for name, value in variables.items()]
    for key, text in params.items():
        axis = Axis(canonical_key(key.lstrip("+")), "hydra.sweeper.params", added=key.startswith("+"))
        axes.append(parse_values(axis, str(text)))
    return axes


def launcher(config: DictConfig) -> dict[str, Any] | None:
    """Returns the launcher's resolved config, or None for the basic launcher.

    A value that refers to `${hydra.sweep.dir}` stays unresolved, since that folder is chosen only at the launch.
    """
    node = config.hydra.launcher
    if node._target_ == _BASIC_LAUNCHER:
        return None
    raw: Any = OmegaConf.to_container(node)
    with as_usage_errors():
        HydraConfig.instance().set_config(config)
        return {key: value if "${hydra.sweep.dir}" in str(value) else to_plain(node[key]) for key, value in raw.items()}


def configure_logging(config: DictConfig) -> None:
    """Sets up Hydra's own log if the user asked for it. It goes to standard error: standard output is for results."""
    node = config.hydra
    is_chosen = node.runtime.choices.get("hydra/hydra_logging") != "default"
    if node.verbose or node.callbacks or is_chosen or "hydra_logging" in str(node.overrides.hydra):
        with as_usage_errors(), contextlib.redirect_stdout(sys.stderr):
            configure_log(node.hydra_logging, node.verbose)
        logging.getLogger("hydra").debug("composed with %s", dict(node.runtime.choices))
