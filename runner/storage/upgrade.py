"""Fills in what folders of earlier releases lack."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from runner.core.errors import UsageError
from runner.core.loading import file_hash, load
from runner.core.notice import Level, Notice
from runner.core.task import Declaration, Job
from runner.storage.code_copies import CodeCopies

_FIGURE = r"(?<![\w.=:])(?:±|×÷)?(?P<number>\d+(?:,\d{3})*(?:\.\d+)?)%?(?!\w)"


def upgraded_job(data: dict[str, Any], code: CodeCopies) -> dict[str, Any]:
    """The first release stored no declarations. A user's class is not asked for one: reading must not run its code."""
    if "declared" in data:
        return data
    repeat = data["task"]["options"].get("repeat", 0) if data["processes"] else 0
    declared = Declaration(transfer=data["transfer"], processes=data["processes"], iterations=repeat)
    if data["workload_class"].startswith("runner.workloads."):
        options = dict(data["task"]["options"])
        for file, copy in code.latest(data["files"]).items():  # the workload may read its files, and they may be gone
            options |= {k: copy + v[len(file) :] for k, v in options.items() if str(v).startswith(f"{file}:")}
        with contextlib.suppress(UsageError):
            declared = load(data["workload_class"])(**options).declaration()
    data = {**data, "declared": vars(declared)}
    if function := data.get("reference"):  # this was side A's function, the only thing that the sides differed in
        data["against"] = {
            **data,
            "task": {**data["task"], "options": {**data["task"]["options"], "function": function}},
        }
    return data


def upgraded_result(data: dict[str, Any], job: Job, code: CodeCopies, environment: dict[str, Any]) -> dict[str, Any]:
    if "files" not in data:  # the first release recorded the commit only for the sweep, and kept one copy of each file
        files = {file: file_hash(path) for file in job.files for path in code.versions(file)[:1]}
        data = {**data, "files": files, "commit": (environment.get("git") or {}).get("commit")}
    if "notices" not in data:  # the first two releases stored only sentences
        details, framework = data.get("details", {}), job.task.framework
        notices = [
            _notice(text, "fault" if text in details.get("faults", []) else "warning", framework)
            for text in data.get("warnings", [])
        ]
        notices += [_notice(text, "note", framework) for text in details.get("notes", [])]
        data = {**data, "notices": list(map(vars, notices))}
    return data


def _notice(sentences: str, level: Level, framework: str) -> Notice:
    """Finds the figures and the framework's name in a stored warning, so that it merges with others like it."""
    texts, figures = dict[str, str](), dict[str, float]()

    def placeholder(match: re.Match[str]) -> str:
        name = "framework" if match[0] == framework else f"figure_{len(texts)}"
        texts[name] = match[0]
        if match["number"]:  # an interval that is written as a factor is wider than any that is written in percent
            figures[name] = float(match["number"].replace(",", "")) * (100 if match[0].startswith("×") else 1)
        return f"{{{name}}}"

    pattern = rf"{_FIGURE}|(?<!\S){re.escape(framework)}(?= )|\{{"
    message, separator, remedy = re.sub(pattern, placeholder, sentences).partition(". ")
    return Notice("stored", message + separator.strip(), remedy, texts, figures, level)
