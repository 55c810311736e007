"""Finds mistakes in the names and arguments of a user's functions, by parsing their files.

The files are never run here. They import a framework, and the user should not have to wait for that to hear of a typo.
"""

from __future__ import annotations

import ast
import functools
import os
from pathlib import Path
from typing import Any

from runner.core.errors import UsageError, suggest
from runner.core.loading import assigned_names, file_of

HARNESS_ARGUMENTS = ("size", "device", "dtype")  # The harness passes these to any function that names them.


@functools.cache
def definition(option: str, target: str) -> ast.FunctionDef | None:
    """Returns the syntax tree of the function that an option names. Raises UsageError if it cannot exist.

    Returns None if the signature cannot be known without running code, as for a decorated or an imported function.
    """
    where, _, name = target.rpartition(":")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"needs workload.{option} in the form FILE.py:NAME or package.module:name, got {target}.")
    if (file := file_of(target)) is None:
        return None
    tree = _parse(option, file)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name in functions:
        return None if functions[name].decorator_list else functions[name]
    # The name may still be assigned or imported, or come from a star import, `globals()` or a module's `__getattr__`.
    mentioned = {getattr(node, key, None) for node in ast.walk(tree) for key in ("id", "name", "asname")}
    if not mentioned & {name, "*", "globals", "__getattr__"}:
        raise UsageError(f"finds no {name} in {file} for workload.{option}. {suggest(name, functions)}")
    return None


def constants_of(option: str, file: str) -> set[str]:
    """Returns the names that the file assigns at its top level."""
    return {name for statement in _parse(option, file).body for name in assigned_names(statement)}


def _parse(option: str, file: str) -> ast.Module:
    try:
        return ast.parse(Path(os.path.expanduser(file)).read_bytes(), file)
    except OSError as error:
        hint = "The path is relative to the working directory."
        raise UsageError(f"cannot read {file} for workload.{option}: {error.strerror}. {hint}") from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"cannot parse {file} for workload.{option}: {error}.") from None


def taken_by(function: ast.FunctionDef, args: dict[str, Any]) -> set[str]:
    """Returns the names of the function's parameters, or all the names in `args` if it takes `**kwargs`."""
    spec = function.args
    return set(args) if spec.kwarg else {parameter.arg for parameter in (*spec.args, *spec.kwonlyargs)}


def check_arguments(set_ups: list[ast.FunctionDef], args: dict[str, Any], functions: list[ast.FunctionDef]) -> None:
    """Raises UsageError if a set-up function lacks a required argument, or if no function takes one of `args`.

    `set_ups` are those of the `functions` that get all their arguments by name.
    """
    taken = {name for function in functions for name in taken_by(function, args)}
    for function in set_ups:
        spec = function.args
        required = spec.args[: len(spec.args) - len(spec.defaults)]
        required += [arg for arg, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if default is None]
        if missing := [parameter.arg for parameter in required if parameter.arg not in (*HARNESS_ARGUMENTS, *args)]:
            raise UsageError(f"has no value for {missing[0]} of {function.name}(). Set workload.args.{missing[0]}=.")
    if unused := [name for name in args if name not in taken]:
        names = " or ".join(f"{function.name}()" for function in functions)
        raise UsageError(
            f"has workload.args.{unused[0]}, which {names} does not take. "
            f"{suggest(unused[0], taken - set(HARNESS_ARGUMENTS))} A suite can give each function a block of its own."
        )
