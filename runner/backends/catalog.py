"""Lists the frameworks that have a file in conf/framework, and finds which are installed without importing them."""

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
# A wheel has conf/ inside the package, and a checkout has it beside the package.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@dataclass(frozen=True)
class Framework:
    """Describes one framework's file in conf/framework."""

    name: str  # This is also the name of the package to import.
    target: str  # This is the path of its Backend class.
    version: str = ""  # This text changes whenever the framework's installation does.


@functools.cache
def frameworks() -> list[Framework]:
    """Returns every framework, in the order that `framework=auto` tries them.

    That search never gets past NumPy, which is always installed.
    """
    import yaml  # It is imported late, because a worker's interpreter may not have it.

    files = {path.stem: yaml.safe_load(path.read_bytes()) for path in (CONF_DIR / "framework").glob("*.yaml")}
    ranked = sorted((data["rank"], name, data["_target_"]) for name, data in files.items() if data.get("_target_"))
    return [Framework(name, target) for _, name, target in ranked]


@functools.cache
def other_frameworks(framework: str) -> set[str]:
    """Returns the names of the frameworks whose queued work a task on this framework does not wait for."""
    return {path.stem for path in (CONF_DIR / "framework").glob("*.yaml")} - {framework, "numpy", AUTO, INSTALLED}


@functools.cache
def installed(python: str | None = None) -> list[Framework]:
    """Returns the frameworks that this interpreter has, or that the interpreter at `python` has."""
    names = [framework.name for framework in frameworks()]
    if python is None:
        versions = _find_versions(names)
    else:
        call = f"import json, sys\ndel sys.path[0]\nprint(json.dumps(_find_versions({names!r})))"
        script = f"{inspect.getsource(_find_versions)}\n{call}"
        try:
            output = subprocess.run([python, "-c", script], capture_output=True, timeout=60).stdout
            versions = json.loads(output.splitlines()[-1])
        except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
            raise UsageError(f"framework.python={python} does not run as Python 3.10 or newer.") from None
    present = [framework for framework in frameworks() if framework.name in versions]
    return [replace(framework, version=versions[framework.name]) for framework in present]


def distributions() -> list[str]:
    """Returns the names under which pip installed the frameworks and their plug-ins."""
    records = [record for framework in installed() for record in framework.version.split()]
    return [record.rpartition("-")[0] for record in records if "/" not in record and "-" in record]


def _find_versions(names: list[str]) -> dict[str, str]:
    """Maps each installed package to the names of its dist-info folders, or to its path if it has none.

    Other interpreters run this function's source by itself, so it does its own imports.
    """
    from importlib.util import find_spec
    from pathlib import Path

    versions = {}
    for name in names:
        if (spec := find_spec(name)) is not None and spec.origin:
            records = sorted(path.stem for path in Path(spec.origin).parent.parent.glob(f"{name}*.dist-info"))
            versions[name] = " ".join(records) or spec.origin
    return versions
