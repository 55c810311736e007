"""Imports the user's libraries in a template, so that each of its workers does not have to."""

from __future__ import annotations

import importlib.util
import os


def import_for_workers(imports: list[str]) -> bool:
    """Makes the imports of `Job.imports`, as far as they are of installed libraries.

    Returns False if workers can no longer be forked from this process: an import failed, or left a thread or an open
    file behind. A fork has no copy of a thread, and would share a file, a connection or a GPU with all the others.
    """
    before = _threads_and_files()
    try:
        for entry in imports:
            module, _, name = entry.partition(":")
            if not _is_installed(module.partition(".")[0]):
                break  # this is the user's own code, and what follows may depend on it
            __import__(module, fromlist=[name] if name else [])
    except (Exception, SystemExit):  # the worker will meet the same error, and report it
        return False
    return _threads_and_files() <= before


def _is_installed(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    return spec is not None and "-packages/" in (spec.origin or "")


def _threads_and_files() -> set[str]:
    # A thread pool that is safe across a fork, as OpenBLAS's is, ends its threads at the first one.
    os.waitpid(os.fork() or os._exit(0), 0)
    return {f"{kind}/{number}" for kind in ("task", "fd") for number in os.listdir(f"/proc/self/{kind}")}
