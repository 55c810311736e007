"""The frameworks that have a file in conf/framework, and which of them an interpreter has. It imports none."""

from __future__ import annotations

import functools
import inspect
import json
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from runner.core.errors import UsageError
from runner.core.task import AUTO, INSTALLED

_PACKAGE = Path(__file__).resolve().parent.parent
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # a wheel, or a checkout


@dataclass(frozen=True)
class Framework:
    name: str  # also the package that is imported
    target: str
    version: str = ""  # changes whenever its installation does


@functools.cache
def frameworks() -> list[Framework]:
    """In the order that `framework=auto` tries them. It ends at NumPy, which is always there."""
    import yaml  # late, since a worker has none

    files = {path.stem: yaml.safe_load(path.read_bytes()) for path in (CONF_DIR / "framework").glob("*.yaml")}
    ranked = sorted((data["rank"], name, data["_target_"]) for name, data in files.items() if data.get("_target_"))
    return [Framework(name, target) for _, name, target in ranked]


@functools.cache
def other_frameworks(own: str) -> set[str]:
    """The names of those that a task on this one does not wait for."""
    return {path.stem for path in (CONF_DIR / "framework").glob("*.yaml")} - {own, "numpy", AUTO, INSTALLED}


@functools.cache
def installed(python: str | None = None) -> list[Framework]:
    names = [each.name for each in frameworks()]
    if python is None:
        versions = _find(names)
    else:
        script = f"{inspect.getsource(_find)}\nimport json, sys\ndel sys.path[0]\nprint(json.dumps(_find({names!r})))"
        try:
            output = subprocess.run([python, "-c", script], capture_output=True, timeout=60).stdout
            versions = json.loads(output.splitlines()[-1])
        except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
            raise UsageError(f"framework.python={python} does not run as Python 3.10 or newer.") from None
    return [replace(each, version=versions[each.name]) for each in frameworks() if each.name in versions]


def distributions() -> list[str]:
    """The names under which the installed frameworks and their plug-ins were installed."""
    return [
        record.rpartition("-")[0]
        for each in installed()
        for record in each.version.split()
        if "/" not in record and "-" in record
    ]


def _find(names: list[str]) -> dict[str, str]:
    # Its source is also run by other interpreters, so it imports for itself.
    from importlib.util import find_spec
    from pathlib import Path

    found = {}
    for name in names:
        if (spec := find_spec(name)) is not None and spec.origin:
            records = sorted(path.stem for path in Path(spec.origin).parent.parent.glob(f"{name}*.dist-info"))
            found[name] = " ".join(records) or spec.origin
    return found
