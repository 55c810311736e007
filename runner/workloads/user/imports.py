"""Finds the libraries that a user's function imports before any of the user's own code has done anything.

A template may import those once for all its workers, since a new process would begin with the very same imports. An
import that comes later may depend on what came before it, such as a variable that was set or a change to `sys.path`.
The files are only parsed here, and never run.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from runner.backends.catalog import other_frameworks
from runner.core.loading import file_of

# These libraries put off most of their imports until a model is loaded, which would be in every worker.
_PUT_OFF = {"transformers": ["transformers.modeling_utils", "transformers.generation.utils"]}
_NEVER_TRUE_ON_IMPORT = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


class _CodeRuns(Exception):
    """From here on the user's own code may have had an effect."""


def leading_imports(target: str) -> list[str]:
    """Returns `module` or `module:name` for each such import of the target's file, and then of the function itself.

    It follows imports of the user's other files. It leaves out the standard library and the frameworks.
    """
    where, _, name = target.rpartition(":")
    file, found = file_of(target), list[str]()
    reader = _Reader(Path(os.path.expanduser(file)).parent if file else Path())
    with contextlib.suppress(_CodeRuns, OSError, SyntaxError, ValueError, ImportError):
        path = Path(os.path.expanduser(file)) if file else reader.file_of(where)
        found.extend(reader.of_file(path, "") if file and path else reader.of_module(where))
        for node in ast.parse(path.read_bytes()).body if path else ():
            if isinstance(node, ast.FunctionDef) and node.name == name:
                found.extend(reader.of_statements(node.body, where.rpartition(".")[0]))
    if not reader.mentions_environment:  # what is put off may read a variable that the user's code sets
        found += [module for entry in found for module in _PUT_OFF.get(package_of(entry), ())]
    not_libraries = {*sys.stdlib_module_names, *other_frameworks(""), "numpy", "runner", "tensorbench"}
    return [entry for entry in dict.fromkeys(found) if package_of(entry) not in not_libraries]


def package_of(entry: str) -> str:
    return entry.partition(":")[0].partition(".")[0]


class _Reader:
    def __init__(self, folder: Path) -> None:
        """The user's own modules are those that are found in `folder`."""
        self._folder, self._seen = folder, set[Path]()
        self.mentions_environment = False  # in any file that has been read

    def file_of(self, module: str) -> Path | None:
        path = self._folder.joinpath(*module.split("."))
        return next((file for file in (path / "__init__.py", Path(f"{path}.py")) if file.is_file()), None)

    def of_file(self, path: Path, package: str) -> Iterator[str]:
        if path not in self._seen:
            self._seen.add(path)
            text = path.read_bytes()
            self.mentions_environment |= bool(re.search(rb"environ|putenv|dotenv", text))
            yield from self.of_statements(ast.parse(text).body, package)

    def of_statements(self, statements: list[ast.stmt], package: str) -> Iterator[str]:
        for node in statements:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self.of_module(alias.name)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    yield from self.of_module(module, alias.name)
            elif not _has_no_effect(node):
                raise _CodeRuns

    def of_module(self, module: str, name: str | None = None) -> Iterator[str]:
        parts = [*module.split("."), *filter(None, [name])]
        files = {prefix: self.file_of(prefix) for prefix in (".".join(parts[: n + 1]) for n in range(len(parts)))}
        if not any(files.values()):
            yield f"{module}:{name}" if name else module
        for prefix, file in files.items():
            if file:
                yield from self.of_file(file, prefix if file.stem == "__init__" else prefix.rpartition(".")[0])


def _has_no_effect(node: ast.stmt) -> bool:
    """Says whether a statement only defines a name."""
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr):
        targets = (part for part in ast.walk(node) if isinstance(part, ast.Attribute | ast.Subscript))
        changes_an_object = any(isinstance(part.ctx, ast.Store) for part in targets)
        return not changes_an_object and not any(isinstance(part, ast.Call) for part in ast.walk(node))
    if isinstance(node, ast.If):
        return ast.unparse(node.test) in _NEVER_TRUE_ON_IMPORT and not node.orelse
    return isinstance(node, ast.FunctionDef | ast.ClassDef)
