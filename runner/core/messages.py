"""Messages to the user. They go to standard error, which leaves standard output to results."""

from __future__ import annotations

import contextlib
import re
import sys

from runner.core.redaction import redact

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """The text with control characters spelt out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal or a full log is no reason to lose a sweep
        print(printable(redact(message)), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")
