"""Messages to the user. They go to standard error, which leaves standard output to results."""

from __future__ import annotations

import re
import sys

from runner.core.redaction import redact

# This matches control characters, the marks that reorder or break a line, and the lone surrogates that stand for the
# bytes of a file name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Masks credentials, and writes as escapes any characters that could control a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), redact(text))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")
