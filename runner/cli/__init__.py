"""The `tensorbench` command: a sweep, unless the first word names a subcommand.

A subcommand is a module here with `main(argv) -> int`. It is imported only when it is used.
"""

from __future__ import annotations

import importlib
import sys

from runner.core.errors import Stopped, StorageError, UsageError
from runner.core.messages import say
from runner.core.process import explained, run_to_exit

SUBCOMMANDS = ("ui", "export", "report", "compare", "ab", "resume", "sync", "doctor")


def main(argv: list[str]) -> int:
    name, arguments = (argv[0], argv[1:]) if argv and argv[0] in SUBCOMMANDS else ("sweep", argv)
    try:
        return importlib.import_module(f"runner.cli.{name}").main(arguments)
    except (UsageError, StorageError, OSError) as error:
        known = explained(error) if isinstance(error, OSError) else error
        say(f"error: {known}")
        return 2 if isinstance(known, UsageError) else 1
    except SystemExit as leaving:  # --help
        return leaving.code if isinstance(leaving.code, int) else 0
    except Stopped as stop:
        return stop.exit_status


def run() -> None:
    """The console script."""
    run_to_exit(lambda: main(sys.argv[1:]))
