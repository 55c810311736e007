"""The `tensorbench` command: a sweep, unless the first word names a subcommand.

A subcommand is a module here with `main(argv) -> int`. It is imported only when it is used.
"""

from __future__ import annotations

import importlib
import io
import os
import signal
import sys
from types import FrameType

from runner.core.errors import Stopped, StorageError, UsageError

SUBCOMMANDS = ("ui", "export", "report", "compare", "ab", "resume", "sync", "doctor")


def main(argv: list[str]) -> int:
    from runner.core.messages import say

    name, arguments = (argv[0], argv[1:]) if argv and argv[0] in SUBCOMMANDS else ("sweep", argv)
    try:
        return importlib.import_module(f"runner.cli.{name}").main(arguments)
    except UsageError as error:
        say(f"error: {error}")
        return 2
    except StorageError as error:
        say(f"error: {error}")
        return 1
    except SystemExit as leaving:  # --help
        return leaving.code if isinstance(leaving.code, int) else 0
    except Stopped as stop:
        return stop.exit_status


def run() -> None:
    """The console script."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup stays in force
            signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # `tensorbench export | head`
        status = 128 + signal.SIGPIPE
    # Everything is stored by now. An orderly exit would spend most of a second tearing MLflow down, and could wait
    # for ever on a tracking server that hangs.
    os._exit(status)


def _stop(number: int, frame: FrameType | None) -> None:
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)  # winding up is brief, and a second Ctrl-C must not cut it short
    raise Stopped(number)
