"""Where a sweep ran, and the command that repeats it."""

from __future__ import annotations

import shlex
import time
from dataclasses import dataclass
from typing import Any

from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.task import flatten
from runner.core.units import byte_size
from runner.storage.folder import Manifest


@dataclass(frozen=True)
class Provenance:
    name: str
    started: str
    command: str
    working_dir: str
    environment: dict[str, str]


def provenance(name: str, manifest: Manifest, results: list[Result]) -> Provenance:
    """The environment lists every value that a worker saw, and the command's own where no worker recorded one."""
    environment = facts([manifest.environment]) | facts([{"host": each.host, **each.environment} for each in results])
    # A name that exists is refused, so the command would not run a second time with it.
    arguments = [argument for argument in manifest.command if not argument.lstrip("+").startswith("name=")]
    return Provenance(
        name,
        time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(manifest.created_at)),
        shlex.join([manifest.program, *arguments]),
        manifest.working_dir,
        {key.removesuffix("_bytes"): value for key, value in environment.items()},
    )


def measured_on(results: list[Result]) -> str:
    """A sentence on the machine, the libraries and the commit."""
    known = facts(
        [{"host": each.host, "commit": each.commit and each.commit[:12], **each.environment} for each in results]
    )
    machine = ", ".join(dict.fromkeys(known[name] for name in ("host", "device.name", "cpu") if name in known))
    versions = [f"{name.partition('.')[2]} {value}" for name, value in known.items() if name.startswith("versions.")]
    parts = [machine, ", ".join(versions), known.get("commit") and f"commit {known['commit']}"]
    return f"Measured by tensorbench on {'; '.join(filter(None, parts))}." if machine else ""


def environment_changes(old: list[dict[str, Any]], new: list[dict[str, Any]], in_both: bool = False) -> list[str]:
    """A line for each fact whose values differ between two sets of environments."""
    before, after = facts(old), facts(new)
    names = sorted(before.keys() & after.keys() if in_both else before | after)
    return [f"{n}: {before.get(n, 'none')} → {after.get(n, 'none')}" for n in names if before.get(n) != after.get(n)]


def side_by_side(sweeps: list[Provenance]) -> dict[str, list[str]]:
    """Each fact of the environment with its value in every sweep; those with a dot, such as versions, come last."""
    keys = dict.fromkeys(key for sweep in sweeps for key in sweep.environment)
    ordered = sorted(keys, key=lambda key: key if "." in key else "")
    return {key: [sweep.environment.get(key, "") for sweep in sweeps] for key in ordered}


def facts(environments: list[dict[str, Any]]) -> dict[str, str]:
    """Each fact with all the values that it has."""
    seen = ((key, value) for each in environments for key, value in flatten(each).items() if value is not None)
    by_key = grouped(seen, lambda fact: fact[0])
    return {key: ", ".join(sorted({_text(*fact) for fact in own})) for key, own in by_key.items()}


def _text(key: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return byte_size(value) if key.endswith("_bytes") and isinstance(value, int | float) else str(value)
