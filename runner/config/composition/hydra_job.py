"""Each point of a sweep as one of Hydra's jobs: its number, its overrides, its folder and its logging."""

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
from runner.core.errors import UsageError
from runner.core.job_logging import DIRECTORY
from runner.core.task import Job
from runner.storage.folder import OWN_NAMES

USUAL_DIRS = {"run": "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}", "sweep": "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}"}
_NAMES_FOLDER = re.compile(r"\$\{hydra[:.] *(runtime\.output_dir|run\.dir|sweep\.dir)")


def numbered(tree: Tree, number: int, overrides: list[str]) -> Tree:
    """With what Hydra fills in for each job."""
    job = tree["hydra"]["job"]
    style = job["config"]["override_dirname"]
    kept = sorted(each for each in overrides if each.partition("=")[0].lstrip("+~") not in style["exclude_keys"])
    dirname = style["item_sep"].join(kept).replace("=", style["kv_sep"])
    tree = assign(tree, "hydra.job", {"num": number, "id": str(number), "override_dirname": dirname})
    return assign(tree, "hydra.overrides.task", overrides)


def located(tree: Tree, folder: Path, directory: str | None) -> Tree:
    """With the folders that the sweep and the job really have."""
    for key, path in (("run.dir", folder), ("sweep.dir", folder), ("runtime.output_dir", folder / (directory or "."))):
        tree = assign(tree, f"hydra.{key}", str(path).replace("${", "\\${"))
    return tree


def names_folder(tree: Tree) -> bool:
    return bool(_NAMES_FOLDER.search(str(job_part(tree))))


def placed(tree: Tree, multirun: bool) -> Path | None:
    """Where hydra.run.dir or hydra.sweep.dir puts the sweep. Of the two, the one that is set serves for both."""
    for kind in sorted(USUAL_DIRS, reverse=multirun):
        if at(tree, key := f"hydra.{kind}.dir") != USUAL_DIRS[kind]:
            if not (given := str(resolved(tree, key)[0] or "").strip()) or "\0" in given:
                raise UsageError(f"{key} is empty. Give a folder, or leave it out.")
            return Path(os.path.expanduser(given)).resolve()
    return None


def subfolder(tree: Tree, key: str) -> str:
    path = PurePath(str(resolved(tree, key)[0]))
    if path.is_absolute() or ".." in path.parts or any(part in OWN_NAMES for part in path.parts[:1]):
        raise UsageError(f"{key}={path} must lie within the sweep's folder, and not in {', '.join(OWN_NAMES)}.")
    return str(path)


def directory(tree: Tree, multirun: bool) -> str | None:
    """None unless something uses it: most sweeps have no need of a folder for each job."""
    node = tree["hydra"]
    asked = node["job"]["chdir"] or node["callbacks"] or node["sweep"]["subdir"] != "${hydra.job.num}"
    if not (asked or _logs(node) or names_folder(tree)):
        return None
    return subfolder(tree, "hydra.sweep.subdir") if multirun else "."


def completed(job: Job, tree: Tree, directory: str | None) -> Job:
    number = tree["hydra"]["job"]["num"]
    if directory is None:
        return replace(job, number=number)
    chdir = bool(resolved(tree, "hydra.job.chdir")[0])
    return replace(job, number=number, directory=directory, chdir=chdir, logging=_logging(tree))


def _logs(node: Tree) -> bool:
    """Untouched, logging is left to the user's code, whose own `basicConfig` would otherwise do nothing."""
    named = any("job_logging" in each for each in node["overrides"]["hydra"])
    return bool(
        node["job_logging"].get("root") and (named or node["verbose"] or node["job_logging"] != _usual_logging())
    )


def _logging(tree: Tree) -> dict[str, Any] | None:
    if not _logs(tree["hydra"]):
        return None
    if at(tree, key := "hydra.job_logging.handlers.file.filename") == "${hydra.job.name}.log":  # as colorlog has it
        tree = assign(tree, key, at(_usual_logging(), "handlers.file.filename"))
    config, verbose = resolved(located(tree, Path(DIRECTORY), None), "hydra.job_logging", "hydra.verbose")
    config = copy.deepcopy(config)  # with no interpolation it is the composition's own
    for handler in (each for each in (config.get("handlers") or {}).values() if "mode" in each):
        handler["mode"] = "a"  # each round opens it anew
    if verbose is True:
        config["root"]["level"] = "DEBUG"
    for name in [verbose] if isinstance(verbose, str) else verbose if isinstance(verbose, list) else []:
        config.setdefault("loggers", {}).setdefault(name, {})["level"] = "DEBUG"
    return config


@functools.cache
def _usual_logging() -> dict[str, Any]:
    return yaml.safe_load((resources.files("hydra") / "conf/hydra/job_logging/default.yaml").read_bytes())
