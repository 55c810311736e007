"""Writes the command line that measures a stored task again."""

from __future__ import annotations

import re
import shlex
from itertools import pairwise

from runner.config.values.overrides import override, task_overrides
from runner.core.task import Job, Measure, flatten
from runner.storage.folder import Manifest

_FOLDER_FLAGS = ("--config-dir", "-cd", "--config-path", "-cp")


def sources(manifest: Manifest) -> list[str]:
    """Returns the flags of the sweep's command that say where the user's workloads and frameworks are."""
    words, flags = list[str](), list[str]()
    for word in manifest.command:  # `--flag=value` counts as two words
        words += word.split("=", 1) if word.startswith("--") else [word]
    for flag, folder in pairwise(words):
        flags += ["--config-dir", folder] if flag in _FOLDER_FLAGS else []
    return flags


def overrides(job: Job, manifest: Manifest) -> list[str]:
    """Returns the task's overrides. Defaults are left out unless a YAML file of the user's may have changed them."""
    return task_overrides(job, brief=not sources(manifest))


def command(job: Job, manifest: Manifest) -> str:
    """Returns a shell command that runs the job's task, with the same measuring settings and on the same host."""
    if manifest.program != "tensorbench":  # the sweep was made by pytest
        return shlex.join([manifest.program, *manifest.command])
    values = {f"measure.{name}": value for name, value in vars(job.measure).items() if value != getattr(Measure, name)}
    values |= flatten({"expect": job.expect}) | {"timeout": job.timeout if job.timeout != Job.timeout else None}
    values |= {"profile": job.profile or None, "hosts": job.node, "device.index": "all" if job.task.together else None}
    values |= {"check": job.check if job.check != Job.check else None}
    words = ["tensorbench", *sources(manifest), *overrides(job, manifest)]
    words += [override(key, value) for key, value in values.items() if value is not None]
    if job.node or job.task.nodes > 1:
        launcher_settings = [word for word in manifest.command if re.match(r"\+*hydra\.launcher\.(?!nodes=)", word)]
        words += ["hydra/launcher=submitit_slurm", *launcher_settings, f"hydra.launcher.nodes={job.task.nodes}"]
    return shlex.join(words)
