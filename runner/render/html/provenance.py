"""Describes for the report when and where each sweep ran, and gives the command that repeats it."""

from __future__ import annotations

import shlex
import time
from typing import NamedTuple

from runner.analysis.provenance import facts
from runner.core.result import Result
from runner.storage.folder import Manifest


class Provenance(NamedTuple):
    name: str
    started: str
    command: str
    working_dir: str
    environment: dict[str, str]


def provenance(name: str, manifest: Manifest, results: list[Result]) -> Provenance:
    """Describes one sweep. A fact lists every value that a worker saw, or the parent's if no worker recorded it."""
    environment = facts([manifest.environment]) | facts([{"host": r.host, **r.environment} for r in results])
    environment = {key.removesuffix("_bytes"): value for key, value in environment.items()}
    # A name that is already taken is refused, so the command would not run a second time with `name=`.
    arguments = [argument for argument in manifest.command if not argument.lstrip("+").startswith("name=")]
    started = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(manifest.created_at))
    return Provenance(name, started, shlex.join([manifest.program, *arguments]), manifest.working_dir, environment)


def side_by_side(sweeps: list[Provenance]) -> dict[str, list[str]]:
    """Maps each fact to its value in every sweep. Dotted names, such as `versions.torch`, come last and are sorted."""
    keys = dict.fromkeys(key for sweep in sweeps for key in sweep.environment)
    ordered = sorted(keys, key=lambda key: key if "." in key else "")
    return {key: [sweep.environment.get(key, "") for sweep in sweeps] for key in ordered}
