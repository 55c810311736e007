"""The `bench` fixture. Every pytest of the environment loads this file, and a project may have a `runner` of its
own, so it lies outside that package and imports it only when it is used."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Generator
from typing import Any

import pytest

import tensorbench

_TAKEN = pytest.StashKey[list[dict[str, Any]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensorbench")
    group.addoption("--tensorbench-disable", action="store_true", help="call each function once, and store nothing")
    group.addoption(
        "--tensorbench",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="name, output_dir, tags or tracking.* of the sweep that stores the measurements; repeats",
    )


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # under xdist, the workers' reports reach the one that started them
        config.pluginmanager.register(_Collector(config), "tensorbench-collector")


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> tensorbench.Bench:
    """`tensorbench.measure` and `tensorbench.ab`, whose results are stored. A wrong output fails the test."""
    tensorbench.Bench  # noqa: B018 (says so if our package is hidden)
    from runner.api.live.pytest_fixture import RecordingBench

    taken = request.node.stash.setdefault(_TAKEN, [])
    return RecordingBench(request.node.nodeid, taken, once=request.config.getoption("tensorbench_disable"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "teardown":
        report.tensorbench = item.stash.get(_TAKEN, [])
    return report


class _Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._taken, self._lines = config, dict[str, list[dict[str, Any]]](), list[str]()

    def pytest_sessionstart(self) -> None:
        if self._config.getoption("tensorbench") and (error := self._store([]).get("error")):
            raise pytest.UsageError(f"--tensorbench: {error}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if taken := getattr(report, "tensorbench", None):
            self._taken[report.nodeid] = taken  # of a test that is run again, the last counts

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._taken and not self._config.getoption("tensorbench_disable"):
            from runner.api.live.pytest_fixture import summary

            results, text = summary([call for taken in self._taken.values() for call in taken])
            with contextlib.redirect_stderr(io.StringIO()) as said:
                reply = self._store(results)
            outcome = f"error: {reply['error']}" if "error" in reply else f"stored in {reply['folder']}"
            self._lines = [text, "", *said.getvalue().splitlines(), outcome]
            if "error" in reply and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("tensorbench")
            terminalreporter.write_line("\n".join(self._lines))

    def _store(self, results: list[dict[str, Any]]) -> dict[str, Any]:
        from runner.api.sweep_call import in_child
        from runner.core.errors import StorageError, UsageError

        invocation = self._config.invocation_params
        try:
            with contextlib.chdir(invocation.dir):
                return in_child(argv=self._config.getoption("tensorbench"), results=results, command=invocation.args)
        except (UsageError, StorageError) as error:
            return {"error": str(error)}
