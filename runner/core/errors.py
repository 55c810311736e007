"""The failures that get a message instead of a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A mistake in the command or the config. Exit status 2."""


class StorageError(Exception):
    """Results cannot be written or sent. Exit status 1."""


class Unavailable(Exception):
    """A valid task that cannot run here. The message names the remedy."""


class WrongOutput(Exception):
    """An output that failed its check."""


class Uncheckable(Exception):
    """An output whose check could not fail. The message says why."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_status = 128 + signal_number


def suggest(given: str, known: Iterable[str]) -> str:
    """The sentence that ends a message about a misspelt name."""
    names = sorted(known)
    if close := difflib.get_close_matches(given.lower(), names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from {', '.join(names)}." if names else "There are none."
