"""The failures that get a message instead of a traceback."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path


class UsageError(Exception):
    """A mistake in the command or the config. Exit status 2."""


class StorageError(Exception):
    """Results cannot be written or sent. Exit status 1."""

    unfinished: Path | None = None  # the folder of the sweep that this error cut short


class Failed(Exception):
    """The one task that a command depends on has failed or was skipped. Exit status 1."""


class Skip(Exception):
    """A valid task that cannot run here. The message names the remedy."""


class NoRoom(Skip):
    """A task that does not fit in the memory that is free."""


class WrongOutput(Exception):
    """An output that failed its check."""


class Uncheckable(Exception):
    """An output for which a check would prove nothing. The message says why."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM."""

    unfinished: Path | None = None

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_status = 128 + signal_number


def suggest(given: str, known: Iterable[str]) -> str:
    """Returns the sentence that ends a message about a misspelt name: the nearest name, or else all of them."""
    names = sorted(known)
    allowed = (len(word := given.rpartition(".")[2]) >= 3) + (len(word) >= 8)
    edits, nearest = min(((_edits(given.lower()[:200], name.lower()), name) for name in names), default=(9, ""))
    if edits <= allowed:
        return f"Did you mean {nearest}?"
    return f"Choose from {', '.join(names)}." if names else "There are none."


def _edits(a: str, b: str) -> int:
    """Counts the letters to add, drop, change or swap to turn `a` into `b`.

    difflib is not used because a shared prefix makes it take `workload.batch` for `workload.chain`.
    """
    cost = {(i, j): max(i, j) for i in range(len(a) + 1) for j in range(len(b) + 1)}
    for i, j in itertools.product(range(1, len(a) + 1), range(1, len(b) + 1)):
        cost[i, j] = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, cost[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
        if i > 1 and j > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
            cost[i, j] = min(cost[i, j], cost[i - 2, j - 2] + 1)
    return cost[len(a), len(b)]


@contextlib.contextmanager
def running_users_code(what: str) -> Iterator[None]:
    """Turns whatever the user's code raises into a UsageError. It is for code that runs in the parent process."""
    try:
        yield
    except UsageError:
        raise
    except SystemExit as error:
        raise UsageError(f"{what} called sys.exit({error.code!r}).") from None
    except Exception as error:
        raise UsageError(f"{what} raised {type(error).__name__}: {error}") from None
