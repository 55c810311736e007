"""The `bench` fixture. Every pytest of the environment loads this file, and a project may have a `runner` of its
own, so it lies outside that package and imports it only when it is used."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import threading
from collections.abc import Generator
from typing import Any

import pytest

import tensorbench

_TAKEN = pytest.StashKey[list[dict[str, Any]]]()
_COLLECTOR = "tensorbench-collector"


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
        config.pluginmanager.register(_Collector(config), _COLLECTOR)


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> tensorbench.Bench:
    """`tensorbench.measure` and `tensorbench.ab`, whose results are stored. A wrong output fails the test."""
    tensorbench.Bench  # noqa: B018 (says so if our package is hidden)
    from runner.api.live.pytest_fixture import RecordingBench

    if collector := request.config.pluginmanager.get_plugin(_COLLECTOR):
        collector.catch_sigterm()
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
        self._is_terminated = self._is_finishing = False

    def catch_sigterm(self) -> None:
        """Makes SIGTERM stop the run as Ctrl-C does, unless the project handles that signal itself.

        This is called only once there is something to keep, so that other runs of pytest are left as they are.
        """
        is_unhandled = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        is_main = threading.current_thread() is threading.main_thread()  # only this thread may set a handler
        if is_unhandled and is_main and not self._config.getoption("tensorbench_disable"):
            signal.signal(signal.SIGTERM, self._on_sigterm)
            os.register_at_fork(after_in_child=self._release_sigterm)  # a test's own children must die of it
            self._config.add_cleanup(self._release_sigterm)

    def _release_sigterm(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _on_sigterm(self, number: int, frame: object) -> None:
        """Interrupts the tests, but not the storing. `timeout` sends the signal twice, so a repeat is ignored."""
        is_repeat, self._is_terminated = self._is_terminated, True
        if not is_repeat and not self._is_finishing:
            self._session.shouldstop = "SIGTERM"  # this stops the run even if a test catches the interrupt
            raise KeyboardInterrupt("SIGTERM")

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        if self._config.getoption("tensorbench") and (error := self._store([]).get("error")):
            raise pytest.UsageError(f"--tensorbench: {error}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if taken := getattr(report, "tensorbench", None):
            self._taken[report.nodeid] = taken  # of a test that is run again, the last counts
            self.catch_sigterm()  # under xdist, the fixture is used in another process

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._is_finishing = True
        for item in session.items:  # a test that was interrupted has made no report
            if taken := item.stash.get(_TAKEN, None):
                self._taken.setdefault(item.nodeid, taken)
        if self._taken and not self._config.getoption("tensorbench_disable"):
            from runner.api.live.pytest_fixture import summary

            results, text = summary([call for taken in self._taken.values() for call in taken])
            with contextlib.redirect_stderr(io.StringIO()) as said:
                reply = self._store(results)
            outcome = f"error: {reply['error']}" if "error" in reply else f"stored in {reply['folder']}"
            self._lines = [text, "", *said.getvalue().splitlines(), outcome]
            if "error" in reply and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._is_terminated:
            session.exitstatus = 128 + signal.SIGTERM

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
