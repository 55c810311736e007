"""Finds mistakes about a user's function by reading its file."""

from __future__ import annotations

import ast
import functools
import os
from pathlib import Path
from typing import Any

from runner.core.errors import UsageError, suggest
from runner.core.loading import assigned_names, file_of

GIVEN = ("size", "device", "dtype")  # to any function that names them


@functools.cache
def definition(option: str, target: str) -> ast.FunctionDef | None:
    """The function as written; None if running the file may define it some other way.

    The file is read, not run: it imports a framework, and a mistake must not wait for that.
    """
    where, _, name = target.rpartition(":")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"needs workload.{option} in the form FILE.py:NAME or package.module:name, got {target}.")
    if (file := file_of(target)) is None:
        return None
    tree = _parsed(option, file)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name in functions:
        return None if functions[name].decorator_list else functions[name]
    mentioned = {getattr(node, key, None) for node in ast.walk(tree) for key in ("id", "name", "asname")}
    if not mentioned & {name, "*", "globals", "__getattr__"}:
        raise UsageError(f"finds no {name} in {file} for workload.{option}. {suggest(name, functions)}")
    return None


def constants_of(option: str, file: str) -> set[str]:
    return {name for statement in _parsed(option, file).body for name in assigned_names(statement)}


def _parsed(option: str, file: str) -> ast.Module:
    try:
        return ast.parse(Path(os.path.expanduser(file)).read_bytes(), file)
    except OSError as error:
        raise UsageError(
            f"cannot read {file} for workload.{option}: {error.strerror} (it is relative to where you are)."
        ) from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"cannot parse {file} for workload.{option}: {error}.") from None


def taken_by(function: ast.FunctionDef, args: dict[str, Any]) -> set[str]:
    spec = function.args
    return set(args) if spec.kwarg else {each.arg for each in (*spec.args, *spec.kwonlyargs)}


def check_arguments(set_ups: list[ast.FunctionDef], args: dict[str, Any], functions: list[ast.FunctionDef]) -> None:
    """The `set_ups` are those of the functions that are given nothing but values by name."""
    taken = {name for function in functions for name in taken_by(function, args)}
    for function in set_ups:
        spec = function.args
        required = spec.args[: len(spec.args) - len(spec.defaults)]
        required += [each for each, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if default is None]
        if missing := [each.arg for each in required if each.arg not in (*GIVEN, *args)]:
            raise UsageError(f"has no value for {missing[0]} of {function.name}(). Set workload.args.{missing[0]}=.")
    if unused := [name for name in args if name not in taken]:
        names = " or ".join(f"{each.name}()" for each in functions)
        raise UsageError(
            f"has workload.args.{unused[0]}, which {names} does not take. "
            f"{suggest(unused[0], taken - set(GIVEN))} A suite can give each function a block of its own."
        )
