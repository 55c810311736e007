"""The command line that measures one task again."""

from __future__ import annotations

import json
import re
import shlex
from itertools import pairwise
from typing import Any

from runner.core.task import Job, Measure, Task, flatten
from runner.storage.folder import Manifest

_SOURCES = ("--config-dir", "-cd", "--config-path", "-cp")
_PLAIN = Task("", "", "", 0).flat()


def keys(task: Task) -> dict[str, Any]:
    """The config keys that make it. Those that are seldom set are left out at their defaults."""
    found = {name: getattr(task, name) for name in ("workload", "framework", "device", "size", "dtype", "threads")}
    for prefix, names in (
        ("", ("tf32", "mode", "passes", "seed")),
        ("measure.", ("cache", "sync")),
        ("device.", ("together",)),
    ):
        found |= {prefix + name: value for name in names if (value := getattr(task, name)) != _PLAIN[name]}
    nested = {"workload": task.options, "framework.compile": task.compile, "env": task.env}
    return found | {"framework.python": task.python} | flatten(nested)


def sources(manifest: Manifest) -> list[str]:
    """The flags that say where the user's workloads and frameworks are."""
    words = [part for word in manifest.command for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [each for flag, value in pairwise(words) if flag in _SOURCES for each in ("--config-dir", value)]


def overrides(job: Job, manifest: Manifest) -> list[str]:
    """A built-in option is left out at its default, unless a YAML file of the user's may have given it another."""
    task, found, is_ours = job.task, keys(job.task), not sources(manifest)
    if job.declared.transfer and not job.declared.is_collective:  # which wait after each, unasked
        found["measure.sync"] = None if task.sync == "each" else task.sync
    for name, value in task.options.items():
        if is_ours and (name not in job.declared.chosen or (name in job.declared.sized and value == task.size)):
            found.pop(f"workload.{name}", None)
    # An argument that is None is still passed.
    return [f"{k}={_spelt(value)}" for k, value in found.items() if value is not None or k.startswith("workload.args.")]


def command(job: Job, manifest: Manifest) -> str:
    """With how it was measured, and where."""
    if manifest.program != "tensorbench":
        return shlex.join([manifest.program, *manifest.command])
    how = {f"measure.{name}": value for name, value in vars(job.measure).items() if value != getattr(Measure(), name)}
    how |= flatten({"expect": job.expect}) | {"timeout": job.timeout if job.timeout != Job.timeout else None}
    how |= {"profile": job.profile or None, "hosts": job.node, "device.index": "all" if job.task.together else None}
    words = [
        *sources(manifest),
        *overrides(job, manifest),
        *(f"{k}={_spelt(v)}" for k, v in how.items() if v is not None),
    ]
    if job.node or job.task.nodes > 1:
        given = [word for word in manifest.command if re.match(r"\+*hydra\.launcher\.(?!nodes=)", word)]
        words += ["hydra/launcher=submitit_slurm", *given, f"hydra.launcher.nodes={job.task.nodes}"]
    return shlex.join(["tensorbench", *words])


def _spelt(value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_spelt, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_spelt(each)}' for key, each in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z_./][\w./:-]*", value) and value.lower() not in ("true", "false", "null"):
        return value
    return (
        "'"
        + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + "\\'" * bool(found[2]), value.replace("${", "\\${"))
        + "'"
    )
