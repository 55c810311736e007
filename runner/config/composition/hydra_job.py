"""Treats each point of a sweep as one of Hydra's jobs, which has a number, overrides, a folder and logging."""

from __future__ import annotations

import copy
import functools
import os
import re
from dataclasses import replace
from importlib import resources
from pathlib import Path, PurePath
from typing import Any

import yaml

from runner.config.composition.trees import Tree, assign, at, job_part, resolved
from runner.config.values.overrides import escape_interpolations
from runner.core.errors import UsageError
from runner.core.job_logging import DIRECTORY
from runner.core.task import Job
from runner.storage.folder import OWN_NAMES

_HYDRA_DIRS = {"run": "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}", "sweep": "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}"}
_FOLDER_REFERENCE = re.compile(r"\$\{hydra[:.] *(runtime\.output_dir|run\.dir|sweep\.dir)")


def with_job_details(tree: Tree, number: int, overrides: list[str]) -> Tree:
    """Returns the config with what Hydra fills in for each job: its number, overrides and `override_dirname`."""
    style = tree["hydra"]["job"]["config"]["override_dirname"]
    kept = sorted(text for text in overrides if text.partition("=")[0].lstrip("+~") not in style["exclude_keys"])
    dirname = style["item_sep"].join(kept).replace("=", style["kv_sep"])
    tree = assign(tree, "hydra.job", {"num": number, "id": str(number), "override_dirname": dirname})
    return assign(tree, "hydra.overrides.task", overrides)


def with_folders(tree: Tree, folder: Path, directory: str | None) -> Tree:
    """Returns the config with Hydra's paths set to the sweep's real folder, and to the job's directory within it."""
    for key, path in (("run.dir", folder), ("sweep.dir", folder), ("runtime.output_dir", folder / (directory or "."))):
        tree = assign(tree, f"hydra.{key}", escape_interpolations(str(path)))
    return tree


def refers_to_folder(tree: Tree) -> bool:
    """Returns whether an interpolation outside the `hydra` node refers to the sweep's folder or the job's."""
    return bool(_FOLDER_REFERENCE.search(str(job_part(tree))))


def sweep_folder(tree: Tree, multirun: bool) -> Path | None:
    """Returns the folder that hydra.run.dir or hydra.sweep.dir names, or None if both are at Hydra's defaults.

    If only one of them is set, it serves for single runs and for multiruns.
    """
    for kind in ("sweep", "run") if multirun else ("run", "sweep"):
        if at(tree, key := f"hydra.{kind}.dir") != _HYDRA_DIRS[kind]:
            if not (path := str(resolved(tree, key) or "").strip()) or "\0" in path:
                raise UsageError(f"{key} is empty. Give a folder, or leave it out.")
            return Path(os.path.expanduser(path)).resolve()
    return None


def subfolder(tree: Tree, key: str) -> str:
    """Returns the key's value, which must be a path within the sweep's folder that the sweep itself does not use."""
    path = PurePath(str(resolved(tree, key)))
    if path.is_absolute() or ".." in path.parts or any(part in OWN_NAMES for part in path.parts[:1]):
        raise UsageError(f"{key}={path} must lie within the sweep's folder, and not in {', '.join(OWN_NAMES)}.")
    return str(path)


def job_directory(tree: Tree, multirun: bool) -> str | None:
    """Returns the job's directory within the sweep's folder, or None if nothing uses it, as in most sweeps."""
    node = tree["hydra"]
    is_asked_for = node["job"]["chdir"] or node["callbacks"] or node["sweep"]["subdir"] != "${hydra.job.num}"
    if not (is_asked_for or _configures_logging(node) or refers_to_folder(tree)):
        return None
    return subfolder(tree, "hydra.sweep.subdir") if multirun else "."


def with_hydra_settings(job: Job, tree: Tree, directory: str | None) -> Job:
    """Returns the job with its number, its directory, and its `chdir` and logging settings."""
    chdir, logging = bool(resolved(tree, "hydra.job.chdir")), _logging_config(tree)
    return replace(job, number=tree["hydra"]["job"]["num"], directory=directory, chdir=chdir, logging=logging)


def _configures_logging(node: Tree) -> bool:
    """Returns whether the user chose or changed Hydra's job logging.

    If not, logging is left to the user's code, whose own `basicConfig` would do nothing once we had configured it.
    """
    is_named = any("job_logging" in text for text in node["overrides"]["hydra"])
    is_changed = is_named or node["verbose"] or node["job_logging"] != _default_logging()
    return bool(node["job_logging"].get("root") and is_changed)


def _logging_config(tree: Tree) -> dict[str, Any] | None:
    """Returns what a worker passes to `logging.config.dictConfig`, with a placeholder for the job's directory."""
    if not _configures_logging(tree["hydra"]):
        return None
    # hydra-colorlog names its file relative to the working directory. Hydra's default puts it in the job's directory.
    if at(tree, key := "hydra.job_logging.handlers.file.filename") == "${hydra.job.name}.log":
        tree = assign(tree, key, at(_default_logging(), "handlers.file.filename"))
    tree = with_folders(tree, Path(DIRECTORY), None)
    config = copy.deepcopy(resolved(tree, "hydra.job_logging"))  # with no interpolation, it is the shared composition's
    for handler in (config.get("handlers") or {}).values():
        if "mode" in handler:
            handler["mode"] = "a"  # each round opens the file again
    verbose = resolved(tree, "hydra.verbose")  # true, or the names of one or more loggers
    if verbose is True:
        config["root"]["level"] = "DEBUG"
    elif isinstance(verbose, str | list):
        for name in [verbose] if isinstance(verbose, str) else verbose:
            config.setdefault("loggers", {}).setdefault(name, {})["level"] = "DEBUG"
    return config


@functools.cache
def _default_logging() -> dict[str, Any]:
    return yaml.safe_load((resources.files("hydra") / "conf/hydra/job_logging/default.yaml").read_bytes())
