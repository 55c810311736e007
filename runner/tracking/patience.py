"""How long a store may keep a sweep waiting in all. A time-out for each request would not bound the sum."""

from __future__ import annotations

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.1, 2.0
BUSY = (429, 502, 503, 504)


class Patience:
    def __init__(self, each_s: float, in_all_s: float) -> None:
        """Requests may overrun `each_s` by `in_all_s` between them."""
        self._each_s = each_s
        self._left_s = in_all_s
        self._deadline = math.inf

    @property
    def spent(self) -> bool:
        return self._left_s < 0 or time.monotonic() > self._deadline

    def request(self, make: Callable[[], T], again: Callable[[], T] | None = None, extra_s: float = 0) -> T:
        """A server that says it is busy is asked `again`, by default the same, for as long as there is time."""
        with self._waiting(extra_s):
            pause_s = FIRST_PAUSE_S
            while True:
                try:
                    return make()
                except Exception as error:
                    if not _is_busy(error) or time.monotonic() + 1.5 * pause_s > self._deadline:
                        raise
                time.sleep(pause_s)
                make, pause_s = again or make, min(2 * pause_s, LONGEST_PAUSE_S)

    @contextlib.contextmanager
    def _waiting(self, extra_s: float) -> Iterator[None]:
        self._deadline = time.monotonic() + self._each_s + self._left_s + extra_s
        try:
            yield
        finally:
            self._left_s = min(self._left_s, self._deadline - time.monotonic())
            self._deadline = math.inf


def _is_busy(error: BaseException | None) -> bool:
    """MLflow's error drops the status of an answer in JSON, so the answer is looked for where it was raised."""
    if error is None:
        return False
    answers = (frame.f_locals.get("response") for frame, _ in traceback.walk_tb(error.__traceback__))
    statuses = {getattr(each, "status_code", None) or getattr(each, "status", None) for each in answers}
    return not statuses.isdisjoint(BUSY) or _is_busy(error.__cause__ or error.__context__)
