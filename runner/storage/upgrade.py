"""Fills in what folders of earlier releases lack."""

from __future__ import annotations

from typing import Any

from runner.core.loading import load
from runner.core.task import Declaration


def upgraded_job(data: dict[str, Any]) -> dict[str, Any]:
    """The first release stored no declarations. A user's class is not asked for one: reading must not run its code."""
    if "declared" in data:
        return data
    repeat = data["task"]["options"].get("repeat", 0) if data["processes"] else 0
    declared = Declaration(transfer=data["transfer"], processes=data["processes"], iterations=repeat)
    if data["workload_class"].startswith("runner.workloads."):
        declared = load(data["workload_class"])(**data["task"]["options"]).declaration()
    return {**data, "declared": vars(declared)}
