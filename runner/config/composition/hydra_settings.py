"""What Hydra's own settings ask of a sweep. Those that cannot work are refused by name, never ignored."""

from __future__ import annotations

import contextlib
import logging
import sys
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import configure_log
from omegaconf import DictConfig, OmegaConf

from runner.config.composition.hydra_calls import guarded
from runner.config.composition.trees import Tree, at
from runner.config.values.axes import Axis, parse_values
from runner.config.values.spellings import canonical_key
from runner.core.errors import UsageError
from runner.core.task import flatten

BASIC_LAUNCHER = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"
BASIC_SWEEPER = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"

# A setting, the value that changes nothing, and why another cannot work.
REFUSED = [
    ("hydra.sweep.mode", None, "a sweep's folder follows the umask. Set that"),
    (
        "hydra.sweeper._target_",
        BASIC_SWEEPER,
        "every task is resolved before any runs. List the values, or use range()",
    ),
    ("hydra.sweeper.max_batch_size", None, "tasks are handed over all at once. Limit the launcher instead"),
]
WHOLE_SWEEP = ("run.dir", "sweep.dir", "output_subdir", "launcher", "callbacks", "hydra_logging")
EXPANDING = ("sweeper.params", "job.env_set")


def check(tree: Tree, first: Tree, expanded: Tree) -> None:
    """Of one composition. `first` is the sweep's first, and `expanded` the one whose axes this point came from."""
    for name, harmless, why in REFUSED:
        if at(tree, name) != harmless:
            raise UsageError(f"{name.replace('.sweeper._target_', '/sweeper')} is not supported: {why}.")
    for names, other, remedy in (
        (WHOLE_SWEEP, first, "It holds for the whole sweep: set it in the primary config or on the command line."),
        (
            EXPANDING,
            expanded,
            "Put it in a group of your own, such as experiment, and choose that on the command line.",
        ),
    ):
        for name in names:
            if at(tree["hydra"], name) != at(other["hydra"], name):
                raise UsageError(f"hydra.{name} is set by a file that only some points of the sweep use. {remedy}")


def axes(tree: Tree) -> list[Axis]:
    """What `hydra.sweeper.params` and `hydra.job.env_set` ask for. The command line wins over both."""
    params, variables = (flatten(at(tree["hydra"], name) or {}) for name in EXPANDING)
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
    with guarded():
        HydraConfig.instance().set_config(config)
        node = config.hydra.launcher
        values = {key: value if "${hydra.sweep.dir}" in str(value) else node[key] for key, value in raw.items()}
        return {k: OmegaConf.to_container(v, resolve=True) if OmegaConf.is_config(v) else v for k, v in values.items()}


def configure_logging(config: DictConfig) -> None:
    """Hydra's log goes to standard error like ours, whatever its config says: standard output is for results."""
    node = config.hydra
    chosen = node.runtime.choices.get("hydra/hydra_logging") != "default"
    if node.verbose or node.callbacks or chosen or "hydra_logging" in str(node.overrides.hydra):
        with guarded(), contextlib.redirect_stdout(sys.stderr):
            configure_log(node.hydra_logging, node.verbose)
        logging.getLogger("hydra").debug("composed with %s", dict(node.runtime.choices))
