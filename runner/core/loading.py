"""Finds a class or function from its name in a config: `package.module.Name` or `FILE.py:NAME`."""

from __future__ import annotations

import contextlib
import hashlib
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


def file_hash(path: str | Path) -> str:
    """The start of what sha256sum prints."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


class UserCode:
    """The user's files as one process runs them: from a sweep's copies, so that an edit does not change the sweep."""

    def __init__(self, copies: dict[str, str] | None = None) -> None:
        self._copies, self._root, self._before = copies or {}, Path.cwd(), set(sys.modules)

    def text_of(self, file: str) -> Path:
        return Path(self._copies.get(file) or self._root / file)

    def load(self, target: str) -> Any:
        if file := file_of(target):
            return _named(
                _load_file((self._root / file).resolve(), self.text_of(file)), target.rpartition(":")[2], file
            )
        module, _, name = target.rpartition(".")
        return _named(importlib.import_module(module), name, module)

    def imported(self) -> dict[str, str]:
        """The hash of each module that these files have imported from their own folders or the working directory."""
        homes = tuple({f"{self._root}/", *(f"{(self._root / file).resolve().parent}/" for file in self._copies)})
        named = {str(path) for path in _loaded}
        libraries = (
            f"{sys.prefix}/lib",
            f"{sys.base_prefix}/lib",
            *(f"{Path(__file__).parents[2]}/{each}/" for each in ("runner", "tensorbench")),
        )
        found = {}
        for name in sys.modules.keys() - self._before if self._copies else ():
            file = str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
            if file.startswith(homes) and not (file in named or file.startswith(libraries) or "-packages/" in file):
                with contextlib.suppress(OSError):
                    found[file.removeprefix(f"{self._root}/")] = file_hash(file)
        return found


def load(target: str) -> Any:
    return UserCode().load(target)


def _named(module: ModuleType, name: str, where: str) -> Any:
    if not hasattr(module, name):
        names = (each for each, value in vars(module).items() if callable(value) and not each.startswith("_"))
        raise UsageError(f"{where} has no {name}. {suggest(name, names)}")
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
        if (
            top not in ("runner", "tensorbench")
            and file
            and any((folder / each).exists() for each in (f"{top}.py", top))
        ):
            homes = [other / each for other in others for each in (f"{top}.py", top)]
            if any(Path(file).is_relative_to(home) for home in homes):
                del sys.modules[name]
