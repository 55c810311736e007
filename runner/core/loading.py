"""Finds a class or function from its name in a config: `package.module.Name` or `FILE.py:NAME`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.core.errors import UsageError, suggest
from runner.core.task import digest

_loaded: dict[Path, ModuleType] = {}


def file_of(target: str) -> str | None:
    file, _, _ = target.rpartition(":")
    return file or None


def kept_copy(code_dir: Path, file: str) -> Path:
    """Where a sweep's folder keeps its copy of a user's file."""
    return code_dir / digest(file) / Path(file).name


def load(target: str, code_dir: Path | None = None) -> Any:
    """The named object. A file's text is the sweep's copy in `code_dir`, so an edit does not change a running sweep."""
    if file := file_of(target):
        kept = code_dir and kept_copy(code_dir, file)
        module = _load_file(Path(file).resolve(), kept if kept and kept.exists() else Path(file))
        name = target.rpartition(":")[2]
    else:
        module_name, _, name = target.rpartition(".")
        module = importlib.import_module(module_name)
    if not hasattr(module, name):
        names = (each for each, value in vars(module).items() if callable(value) and not each.startswith("_"))
        raise UsageError(f"{file or module.__name__} has no {name}. {suggest(name, names)}")
    return getattr(module, name)


def _load_file(path: Path, text: Path) -> ModuleType:
    if path not in _loaded:
        _forget_siblings(path.parent)
        sys.path.insert(0, str(path.parent))
        name = path.stem if path.stem not in sys.modules else f"{path.stem}_{digest(str(path))}"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise UsageError(f"{path} is not a Python file")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(text.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
        _loaded[path] = module
    return _loaded[path]


def _forget_siblings(folder: Path) -> None:
    """Two versions of a user's code have modules of the same names, and each must import its own."""
    others = {path.parent for path in _loaded} - {folder}
    for name, module in list(sys.modules.items()) if others else ():
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        if top != "runner" and file and any((folder / each).exists() for each in (f"{top}.py", top)):
            homes = [other / each for other in others for each in (f"{top}.py", top)]
            if any(Path(file).is_relative_to(home) for home in homes):
                del sys.modules[name]
