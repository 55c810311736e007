"""Reads the results of several sweeps as one list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from runner.core.result import Result
from runner.storage.folder import SweepFolder


def named(folders: Iterable[SweepFolder]) -> dict[str, SweepFolder]:
    """Returns the sweeps by their names. Sweeps from different output folders that share a name go by their paths."""
    distinct = {folder.path: folder for folder in folders}.values()
    uses = Counter(folder.name for folder in distinct)
    return {folder.name if uses[folder.name] == 1 else str(folder.path): folder for folder in distinct}


def results_of(sweeps: Mapping[str, SweepFolder]) -> list[Result]:
    return [
        result if result.sweep == name else replace(result, sweep=name)
        for name, folder in sweeps.items()
        for result in folder.results()
    ]
