"""Where a sweep ran, and the command that repeats it."""

from __future__ import annotations

import shlex
import time
from dataclasses import dataclass

from runner.core.result import Result
from runner.core.task import flatten
from runner.core.units import amount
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
    seen: dict[str, list[str]] = {}
    for result in results:
        for key, value in flatten({"host": result.host, **result.environment}).items():
            if value is not None and _text(key, value) not in seen.setdefault(key, []):
                seen[key].append(_text(key, value))
    own = {key: _text(key, value) for key, value in flatten(manifest.environment).items() if value is not None}
    environment = own | {key: ", ".join(values) for key, values in seen.items()}
    # A name that exists is refused, so the command would not run a second time with it.
    arguments = [argument for argument in manifest.command if not argument.lstrip("+").startswith("name=")]
    return Provenance(
        name,
        time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(manifest.created_at)),
        shlex.join(["tensorbench", *arguments]),
        manifest.working_dir,
        {key.removesuffix("_bytes"): value for key, value in environment.items()},
    )


def side_by_side(sweeps: list[Provenance]) -> dict[str, list[str]]:
    """Each fact of the environment with its value in every sweep; those with a dot, such as versions, come last."""
    keys = dict.fromkeys(key for sweep in sweeps for key in sweep.environment)
    ordered = sorted(keys, key=lambda key: key if "." in key else "")
    return {key: [sweep.environment.get(key, "") for sweep in sweeps] for key in ordered}


def _text(key: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return amount(value) if key.endswith("_bytes") and isinstance(value, int | float) else str(value)
