"""What the `bench` fixture is, and the summary of what it took. Between them its results are plain JSON."""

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
        """It takes the whole host, so xdist's workers and sweeps do not measure beside it."""
        host = [Job(Task("", "", "cpu", 0), "", "")]
        try:
            with contextlib.nullcontext() if self.once else locks.holding(host, self._test, say):
                yield
        except Skip as why:
            pytest.skip(str(why))

    def _keep(self, results: list[Result]) -> None:
        """The test and the call's place in it make the id, so that `compare` matches two runs of the tests."""
        __tracebackhide__ = True
        place = {"test": self._test} | ({"call": len(self._taken) + 1} if self._taken else {})
        named = [
            replace(
                each,
                label=" ".join(filter(None, [self._test, each.label])),
                task=replace(each.task, options=each.task.options | place),
                declared=replace(each.declared, in_label=["test"]),
            )
            for each in results
        ]
        self._taken.append(json.loads(json.dumps({"results": [each.to_json() for each in named]})))
        for each in (each for each in results if each.status == "wrong"):
            pytest.fail(f"{each.task.options['function']} is wrong: {each.reason}")


def summary(taken: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """The results to store, and the tables."""
    results = [
        replace(result, pair=number if result.side else None)
        for number, each in enumerate(taken)
        for result in map(Result.from_json, each["results"])
    ]
    comparisons = Comparison.stored(results)
    alone = [each for each in results if each.side is None]
    tables = [table.render(alone, width=120)] * bool(alone) + (
        [verdict_table.render(comparisons)] if comparisons else []
    )
    return [each.to_json() for each in results], "\n\n".join(tables)
