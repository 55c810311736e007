"""Under `ab --base`, makes one side import the user's repository as it was, and shows that each side ran its own code.

A job's `revision` is a dict. Both sides have `repo`, the path of the working tree, and `names`, the repository's
top-level modules. Side A also has `commit`; `tree`, the path of a checkout of that commit; and `borrowed`, the folders
of benchmark files that the commit lacks, which side A takes from the working tree.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from runner.core.errors import UsageError

_OURS = ("runner", "tensorbench", "__main__", "sitecustomize", "usercustomize")  # the last two load before we do


class Revision:
    def __init__(self, described: dict[str, Any]) -> None:
        self._repo, self._names = Path(described["repo"]), set(described["names"])
        self._tree, self._borrowed = Path(described.get("tree") or self._repo), described.get("borrowed", [])
        self._shown = f"commit {described['commit'][:12]}" if "commit" in described else "the working tree"

    def install(self) -> None:
        """Call this before anything is imported, since the repository may hold the framework itself."""
        sys.dont_write_bytecode = True
        if self._tree != self._repo:
            sys.meta_path.insert(0, self)

    def moved(self, path: Path) -> Path:
        """Maps a path in the working tree to the same path in this side's tree. Other paths stay as they are."""
        real = Path(os.path.realpath(path))
        if not self._is_working(real) or any(real.is_relative_to(folder) for folder in self._borrowed):
            return path
        return self._tree / real.relative_to(self._repo)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Asks Python's other finders, such as an editable install's, and redirects what is in the working tree."""
        if name.partition(".")[0] in _OURS:
            return None
        for finder in (other for other in sys.meta_path if other is not self and hasattr(other, "find_spec")):
            folders = path
            if finder is PathFinder:
                folders = [str(self.moved(Path(entry or "."))) for entry in (sys.path if path is None else path)]
            if (spec := finder.find_spec(name, folders, target)) is None:
                continue
            file = Path(spec.origin) if spec.has_location and spec.origin else None
            if file is None or (origin := self.moved(file)) == file:
                return spec
            if not origin.is_file():
                raise ModuleNotFoundError(f"{name} is not in {self._shown}", name=name)
            return importlib.util.spec_from_file_location(name, origin)
        return None

    def verify(self) -> None:
        """Raises UsageError unless the modules that were really loaded show that this side ran its own code."""
        from_this_side = 0
        for name, module in list(sys.modules.items()):
            top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
            if top in _OURS or not isinstance(file, str) or not os.path.isabs(file):
                continue
            if top not in self._names and ("-packages/" in file or top in sys.stdlib_module_names):
                continue
            path = Path(os.path.realpath(file))
            if path.is_relative_to(self._tree) and "-packages/" not in str(path.relative_to(self._tree)):
                from_this_side += path.is_file()
            elif self.moved(path) != path or (top in self._names and not self._is_working(path)):
                raise UsageError(
                    f"this side is {self._shown}, but its {name} came from {path}. Install the repository with "
                    "`pip install -e`, or put it on PYTHONPATH, in place of that copy."
                )
        if not from_this_side:
            raise UsageError(f"this side is {self._shown}, but it ran no code from there, so --base compares nothing.")

    def _is_working(self, path: Path) -> bool:
        """Says whether the path is in the working tree. A virtual environment or our checkout there does not count."""
        if not path.is_relative_to(self._repo) or (self._tree != self._repo and path.is_relative_to(self._tree)):
            return False
        in_environment = path.is_relative_to(sys.prefix) and not self._repo.is_relative_to(sys.prefix)
        return not in_environment and "-packages/" not in f"{path.relative_to(self._repo)}/"
