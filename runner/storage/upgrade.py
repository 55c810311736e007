"""Fills in what folders of earlier releases lack."""

from __future__ import annotations

import contextlib
from typing import Any

from runner.core.errors import UsageError
from runner.core.loading import file_hash, load
from runner.core.task import Declaration, Job
from runner.storage.code_copies import CodeCopies


def upgraded_job(data: dict[str, Any], code: CodeCopies) -> dict[str, Any]:
    """The first release stored no declarations. A user's class is not asked for one: reading must not run its code."""
    if "declared" in data:
        return data
    repeat = data["task"]["options"].get("repeat", 0) if data["processes"] else 0
    declared = Declaration(transfer=data["transfer"], processes=data["processes"], iterations=repeat)
    if data["workload_class"].startswith("runner.workloads."):
        options = dict(data["task"]["options"])
        for file, copy in code.latest(data["files"]).items():  # it may read them, and the originals may be gone
            options |= {k: copy + v[len(file) :] for k, v in options.items() if str(v).startswith(f"{file}:")}
        with contextlib.suppress(UsageError):
            declared = load(data["workload_class"])(**options).declaration()
    data = {**data, "declared": vars(declared)}
    if function := data.get("reference"):  # side A's, which is all that the sides differed in
        data["against"] = {
            **data,
            "task": {**data["task"], "options": {**data["task"]["options"], "function": function}},
        }
    return data


def upgraded_result(data: dict[str, Any], job: Job, code: CodeCopies, environment: dict[str, Any]) -> dict[str, Any]:
    """The first release recorded the commit only for the sweep, and kept one copy of each file."""
    if "files" in data:
        return data
    files = {file: file_hash(path) for file in job.files for path in code.versions(file)[:1]}
    return {**data, "files": files, "commit": (environment.get("git") or {}).get("commit")}
