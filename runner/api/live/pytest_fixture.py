"""The object behind pytest's `bench` fixture, and the summary at the end of a run of the tests.

In between, results are plain JSON, because xdist sends them from its workers to the main process.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest

from runner.analysis.comparison import Comparison
from runner.api import results as public
from runner.api.live.bench import Bench
from runner.core.errors import Skip
from runner.core.messages import say
from runner.core.result import Result
from runner.core.task import Job, Task
from runner.engine import locks
from runner.render import table, verdict_table


class RecordingBench(Bench):
    def __init__(self, test: str, taken: list[dict[str, Any]], once: bool) -> None:
        self._test, self._taken, self.once = test, taken, once

    def measure(self, function: Any, /, *args: Any, **kwargs: Any) -> public.Result:
        __tracebackhide__ = True
        with self._alone():
            result = super().measure(function, *args, **kwargs)
        self._keep([result])
        return result

    def ab(self, a: Any, b: Any, /, *args: Any, **kwargs: Any) -> public.Comparison:
        __tracebackhide__ = True
        with self._alone():
            found = super().ab(a, b, *args, **kwargs)
        assert found.a and found.b
        kept = {name: getattr(found, name) for name in ("verdict", "ratio", "ratio_lo", "ratio_hi")}
        self._keep([found.a, replace(found.b, comparison=kept)])
        return found

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """Takes the host's lock, so that no sweep and no other xdist worker measures at the same time."""
        host = [Job(Task("", "", "cpu", 0), "", "")]
        try:
            with contextlib.nullcontext() if self.once else locks.holding(host, self._test, say):
                yield
        except Skip as why:
            pytest.skip(str(why))

    def _keep(self, results: list[Result]) -> None:
        """Records the results, and fails the test if one is wrong.

        The test's name and the number of the call go into the task's id, so that `compare` can match two runs.
        """
        __tracebackhide__ = True
        place = {"test": self._test} | ({"call": len(self._taken) + 1} if self._taken else {})
        named = [
            replace(
                result,
                label=" ".join(filter(None, [self._test, result.label])),
                task=replace(result.task, options=result.task.options | place),
                declared=replace(result.declared, in_label=["test"]),
            )
            for result in results
        ]
        self._taken.append(json.loads(json.dumps({"results": [result.to_json() for result in named]})))
        if wrong := next((result for result in results if result.status == "wrong"), None):
            pytest.fail(f"{wrong.task.options['function']} is wrong: {wrong.reason}")


def summary(taken: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """Returns the results to store, and the tables to print."""
    results = [
        replace(result, pair=number if result.side else None)
        for number, call in enumerate(taken)
        for result in map(Result.from_json, call["results"])
    ]
    comparisons = Comparison.stored(results)
    alone = [result for result in results if result.side is None]
    tables = [table.render(alone, width=120) if alone else "", verdict_table.render(comparisons) if comparisons else ""]
    return [result.to_json() for result in results], "\n\n".join(filter(None, tables))
