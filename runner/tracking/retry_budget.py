"""Bounds the total time that a store may keep a sweep waiting, and retries requests that a busy server refuses.

A time-out for each request would not bound the total, because a sweep makes many requests.
"""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0
_BUSY_STATUSES = (429, 502, 503, 504)
# These are the words in which urllib3 and MLflow report the status of an answer.
_STATUS_IN_MESSAGE = re.compile(r"(?:too many|failed with error code) (\d{3}) ")


class RetryBudget:
    """Allows each request `request_s`. All requests together may take `overrun_s` more than they are allowed."""

    def __init__(self, request_s: float, overrun_s: float) -> None:
        self._request_s = request_s
        self._overrun_left_s = overrun_s
        self._deadline = math.inf  # for the request in progress

    @property
    def spent(self) -> bool:
        """Is true once the time is up. A request that hangs cannot be interrupted, so another thread polls this."""
        return self._overrun_left_s < 0 or time.monotonic() > self._deadline

    def request(self, call: Callable[[], T], extra_s: float = 0, create_again: Callable[[], T] | None = None) -> T:
        """Returns what `call` returns. While the server says that it is busy and there is time left, it is retried.

        `extra_s` allows a slow request more time. A request that creates something may have succeeded in spite of
        the error, so it passes `create_again`, which is used for the retries and must not create it twice.
        """
        self._deadline = time.monotonic() + self._request_s + self._overrun_left_s + extra_s
        pause_s = _FIRST_PAUSE_S
        try:
            while True:
                try:
                    return call()
                except Exception as error:
                    is_in_time = time.monotonic() + 1.5 * pause_s <= self._deadline
                    if not (is_in_time and _is_busy(error, is_early=pause_s < _LONGEST_PAUSE_S)):
                        raise
                time.sleep(pause_s)
                call, pause_s = create_again or call, min(2 * pause_s, _LONGEST_PAUSE_S)
        finally:
            self._overrun_left_s = min(self._overrun_left_s, self._deadline - time.monotonic())
            self._deadline = math.inf


def _is_busy(error: Exception, is_early: bool) -> bool:
    """Returns whether the error stands for one of `_BUSY_STATUSES`. No error of MLflow's has the response itself.

    If the answer is JSON, MLflow drops its status, and keeps only an `error_code`. An answer without one is a proxy's,
    which may be busy or may be refusing us. That is retried only while it `is_early`, for about three seconds.
    """
    from mlflow.exceptions import RestException

    if isinstance(error, RestException):
        return error.get_http_status_code() in _BUSY_STATUSES if "error_code" in error.json else is_early
    match = _STATUS_IN_MESSAGE.search(str(error))
    return match is not None and int(match[1]) in _BUSY_STATUSES
