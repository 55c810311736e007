"""Keeps the password or token of a tracking address out of everything that is stored or shown."""

from __future__ import annotations

import re

MASK = "***"

# This matches up to the last "@", since people leave "@" and "/" unescaped in passwords. It skips file addresses.
_USER_INFO = re.compile(r"(?<=://)(?!/)\S+(?=@)")
_QUERY_VALUE = re.compile(r"(?i)([?&;][\w.-]*(?:token|pass|pwd|secret|key|sig|auth|cred)[\w.-]*=)[^\s&;'\"]+")


def redact(text: str) -> str:
    """Masks the credentials of every address in the text."""
    return _QUERY_VALUE.sub(rf"\1{MASK}", _USER_INFO.sub(MASK, text))
