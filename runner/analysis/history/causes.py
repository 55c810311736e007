"""Looks for the cause of a step, in what was recorded with the results on its two sides."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.analysis.provenance import environment_changes
from runner.core.loading import file_of
from runner.core.result import Result
from runner.core.task import Job
from runner.host.machine import output_of
from runner.storage.folder import Manifest, SweepFolder

_PACKAGE_FOLDERS = ("", "src/", "lib/", "python/")  # where `ab --base` looks for a repository's packages


def recorded_changes(before: Result, after: Result, sweeps: Mapping[str, SweepFolder]) -> list[str]:
    """Lists what differs between two results: the commit, the user's files and the environment."""

    def record(result: Result) -> dict[str, Any]:
        git = sweeps[result.sweep].manifest.environment.get("git") or {}
        commit = result.commit[:12] if result.commit else None
        return {"commit": commit, "uncommitted changes": git.get("dirty"), "code": result.files, **result.environment}

    return environment_changes([record(before)], [record(after)])


def can_compare_revisions(before: Result, after: Result, job: Job, manifest: Manifest) -> bool:
    """Returns whether `ab --base`, given the commit of `before`, has anything to compare and can run the task.

    That command refuses a task that runs no code from the repository. So the commit must hold one of the user's files
    that ran, or the task's framework. A built-in workload on an installed framework has neither.
    """
    is_unchanged = (before.commit, before.code) == (after.commit, after.code)
    if is_unchanged or manifest.program != "tensorbench" or job.declared.processes or job.task.together:
        return False
    user_files = [*before.files, *filter(None, [file_of(job.backend_class)])]
    object_type = functools.partial(_git_object_type, manifest.working_dir)
    if not object_type(before.commit or ""):  # the repository is elsewhere, so assume that it holds the user's files
        return bool(user_files)
    # After "COMMIT:", git reads a path from the working directory if it starts with "./", and else from the root.
    paths = [f"./{os.path.relpath(Path(manifest.working_dir, file), manifest.working_dir)}" for file in user_files]
    paths += [f"{folder}{job.task.framework}/__init__.py" for folder in _PACKAGE_FOLDERS]
    return any(object_type(f"{before.commit}:{path}") for path in paths)


@functools.cache
def _git_object_type(working_dir: str, name: str) -> str:
    """Returns "commit" or "blob", for example, or "" if the repository has no object of that name."""
    return output_of("git", "-C", working_dir, "cat-file", "-t", "--end-of-options", name)
