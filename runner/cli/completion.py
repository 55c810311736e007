"""Shell completion: Hydra's for keys and groups, and ours for subcommands, their flags and the names of sweeps."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from runner.config import flags
from runner.core.errors import UsageError
from runner.storage.folder import SweepFolder

_SOURCES = ("--config-dir", "-cd", "--config-path", "-cp", "--config-name", "-cn")


def main(argv: list[str], commands: Sequence[str]) -> int:
    given = flags.parse(argv)
    if not any(each.startswith("query=") for each in given.overrides):
        flags.complete(given)
        return 0
    line = os.environ.get("COMP_LINE", "")
    line = line[: int(os.environ.get("COMP_POINT") or len(line))]
    *before, word = [*line.split(), *[""] * (line[-1:].isspace() or not line)][1:] or [""]
    found = [] if before else list(commands)
    if before and before[0] in commands:
        found = _of_subcommand(importlib.import_module(f"runner.cli.{before[0]}").parser(), before, word, argv)
    elif not before or before[-1] not in _SOURCES:
        found += _of_hydra(before, word, argv)
    # The shell would expand anything else.
    offered = [each for each in found if each.startswith(word) and re.fullmatch(r"[\w.+~@:=,/-]+", each)]
    print(*offered, sep="\n" if "query=fish" in argv else " ")
    return 0


def _of_subcommand(parser: argparse.ArgumentParser, before: list[str], word: str, argv: list[str]) -> list[str]:
    actions = parser._actions
    if word.startswith("-"):
        return [flag for action in actions for flag in action.option_strings]
    awaited = [action for action in actions if before[-1] in action.option_strings and action.nargs != 0]
    for action in awaited or [action for action in actions if not action.option_strings]:
        if action.metavar == "KEY=VALUE":
            return _of_hydra(before, word, argv)
        if action.metavar in ("SWEEP", "OLD", "NEW"):
            output_dir = (_values(before, ("--output-dir",)) or ["outputs"])[-1]
            return [folder.name for folder in SweepFolder.all(Path(os.path.expanduser(output_dir)))]
        return list(action.choices or ())
    return []


def _of_hydra(before: list[str], word: str, argv: list[str]) -> list[str]:
    """It is shown only the first choice of each group, since much else that we take is beyond its grammar."""
    groups = [found[0] for each in before if (found := re.match(r"(workload|framework)=\w+|\+\w+=[a-z_]\w*", each))]
    os.environ["COMP_LINE"] = " ".join(["tensorbench", *groups, "" if word.startswith("-") else word])
    with contextlib.suppress(UsageError), contextlib.redirect_stdout(io.StringIO()) as printed:
        flags.complete(flags.parse([*argv, *_values(before, _SOURCES)]))
    return printed.getvalue().split()


def _values(words: list[str], names: tuple[str, ...]) -> list[str]:
    """Those flags, each followed by its value."""
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [each for pair in itertools.pairwise(words) if pair[0] in names for each in pair]
