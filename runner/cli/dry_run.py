"""Lists the tasks of a dry run."""

from __future__ import annotations

import re
import shlex

from runner.cli.results import show
from runner.config.values.overrides import override, task_overrides
from runner.core.messages import printable
from runner.core.result import Result
from runner.core.task import Job

# shlex would also quote accents and the brackets of a list, which a shell leaves alone in such a word.
_SAFE_IN_A_SHELL = re.compile(r"[\w@%+=:,./\[\]-]*")


def list_tasks(jobs: list[Job], format: str = "table") -> None:
    """Prints each job's key and the overrides that would run it. The other formats show the jobs as pending results."""
    if format != "table":
        show([Result.of(job) for job in jobs], format)
        return
    for job in jobs:
        words = task_overrides(job)
        if job.task.nodes > 1:  # this word is no override: it reports hydra.launcher.nodes
            words.append(f"nodes={job.task.nodes}")
        if job.node:
            words.append(override("hosts", job.node))
        if job.label:
            words.append(_label_override(job.label))
        print(printable(f"{job.key}  {' '.join(map(_quoted_for_shell, words))}"))


def _label_override(label: str) -> str:
    """Leaves `q_proj, o_proj` unquoted: it reads as one task given twice, whose labels are joined in the same way."""
    parts = label.split(", ")
    if len(set(parts)) == len(parts) and all(part and override("label", part) == f"label={part}" for part in parts):
        return f"label={label}"
    return override("label", label)


def _quoted_for_shell(word: str) -> str:
    key, _, value = word.partition("=")
    if "$" in key:
        return shlex.quote(word)
    return word if _SAFE_IN_A_SHELL.fullmatch(value) else f"{key}={shlex.quote(value)}"
