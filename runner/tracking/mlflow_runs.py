"""Brings the runs of one sweep into line with its folder: one run for each task that ran, however often it is done."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from runner.core.result import Result
from runner.core.task import digest
from runner.storage.folder import SweepFolder
from runner.tracking import mlflow_content, mlflow_view
from runner.tracking.mlflow_identity import CREATED, KEY, claim_name, identity, own_runs
from runner.tracking.mlflow_store import Run, Store

REPORT = "report.html"

# The UI hides tags that begin with "mlflow.", and these are only bookkeeping.
_RESULT = "mlflow.tensorbench.result"  # the version of the result whose values the run has
_FILES = "mlflow.tensorbench.files"  # and whose files
_REPORT_RUN = "mlflow.tensorbench.reportRun"  # the run that its description links to
_REPORT = "mlflow.tensorbench.report"  # on that run, the version of the sweep that the report shows
_DESCRIPTION = "mlflow.note.content"

_ENDINGS = {"ok": "FINISHED", "wrong": "FAILED", "failed": "FAILED"}


class SweepRuns:
    def __init__(self, store: Store, experiment: str, folder: SweepFolder, stopping: Callable[[], bool]) -> None:
        """Once `stopping()` is true, the run in hand is ended by the shortest way and no other is begun."""
        self._store = store
        self._folder = folder
        self._stopping = stopping
        self._experiment_id = store.experiment(experiment)
        self._runs = own_runs(store, self._experiment_id, folder)
        self._sweep_tags = claim_name(store, self._experiment_id, folder)
        self._names = mlflow_content.run_names(folder.jobs)
        self._holder: Run | None = None
        self.sent = 0
        self.upload_error: Exception | None = None  # an artifact store that is out of reach does not stop the values

    def __len__(self) -> int:
        return len(self._runs)

    def send(self, results: Iterable[Result]) -> bool:
        """False if it was stopped before the last."""
        for result in results:
            if self._stopping():
                return False
            self._send(result)
        return True

    def catch_up(self) -> bool:
        """Sends what the folder has and the store lacks, beginning with any run that a kill left half written."""
        running = {key for key, run in self._runs.items() if run.status == "RUNNING"}
        return self.send(
            sorted(self._folder.results(), key=lambda each: (each.key not in running, each.key in self._runs))
        )

    def attach_report(self) -> None:
        if not self._runs or self.upload_error or self._stopping():
            return
        holder = self._report_run()
        results = self._folder.results()
        for result in results:
            run = self._runs.get(result.key)
            if run and run.tags.get(_REPORT_RUN) != holder.id:  # the run that had the report has been deleted
                self._store.tag(run, self._link(result))
        version = digest([_version(result) for result in results])
        if holder.tags.get(_REPORT) != version:
            from runner.render.html.report import render

            if self._upload(holder, {REPORT: render([self._folder])}):
                self._store.tag(holder, {_REPORT: version})

    def _send(self, result: Result) -> None:
        run, version, ending = self._runs.get(result.key), _version(result), _ENDINGS.get(result.status)
        if run and (run.status, run.tags.get(_RESULT), run.tags.get(_FILES)) == (ending, version, version):
            values = mlflow_content.values(self._folder, result)
            tags = {**values.tags, **self._sweep_tags}
            if run.tags.get("warnings") != tags.get("warnings"):  # for no less, since the user may have edited it
                tags |= self._link(result)
            if (
                any(run.tags.get(name) != tags.get(name) for name in ("warnings", "sweep"))
                or tags.keys() - run.tags.keys()
            ):
                # What later results, or a later release, have shown about it.
                metrics = [] if CREATED in run.tags else mlflow_content.readable_metrics(result)
                self._store.log(run, mlflow_content.Values({}, metrics, tags), result.ended_at or 0)
            return
        outdated = run and run.tags.get("status") == "ok" and run.tags.get(_RESULT) != version
        if run and result.status != "pending" and (ending is None or outdated):  # metrics cannot be taken back
            self._store.delete(self._runs.pop(result.key))
            run = None
        if ending is None:
            return
        started_at = result.started_at or self._folder.manifest.created_at
        ended_at = result.ended_at or started_at
        if run is None:
            tags = {**identity(self._folder), KEY: result.key}
            name = self._names[result.key]
            run = self._runs[result.key] = self._store.create_run(self._experiment_id, name, started_at, tags)
        try:
            self._fill(run, result, ended_at)
        except Exception:
            with contextlib.suppress(Exception):
                self._store.end(run, "KILLED", ended_at)
            raise
        self._store.end(run, ending, ended_at)
        self.sent += 1

    def _fill(self, run: Run, result: Result, ended_at: float) -> None:
        values = mlflow_content.values(self._folder, result)
        tags = {**values.tags, **self._sweep_tags, **self._link(result), _RESULT: _version(result)}
        if self._upload(run, mlflow_content.files(self._folder, result)):
            tags[_FILES] = tags[_RESULT]
        for name in mlflow_content.OPTIONAL_TAGS:
            if name in run.tags and name not in tags:
                self._store.untag(run, name)
        self._store.log(run, replace(values, tags=tags), ended_at)

    def _upload(self, run: Run, files: dict[str, str]) -> bool:
        for name, text in files.items():
            if self.upload_error or self._stopping():
                return False
            try:
                self._store.upload(run, name, text)
            except Exception as error:
                self.upload_error = error
                return False
        return True

    def _report_run(self) -> Run:
        """The run that links to itself, or the first if none does yet."""
        if self._holder is None or self._holder is not self._runs.get(self._holder.tags[KEY]):
            runs = self._runs.values()
            self._holder = next((run for run in runs if run.tags.get(_REPORT_RUN) == run.id), next(iter(runs)))
        return self._holder

    def _link(self, result: Result) -> dict[str, str]:
        holder = self._report_run()
        page = mlflow_view.artifact_page(self._experiment_id, holder.id, REPORT)
        return {_REPORT_RUN: holder.id, _DESCRIPTION: mlflow_content.description(self._folder, result, page)}


def lacking(store: Store, experiment: str, folder: SweepFolder) -> int:
    """How many of the sweep's results have no finished run."""
    found = store.find_experiment(experiment)
    runs = own_runs(store, found.experiment_id, folder) if found else {}
    results = [each for each in folder.results() if each.status in _ENDINGS]
    return sum(each.key not in runs or runs[each.key].status != _ENDINGS[each.status] for each in results)


def _version(result: Result) -> str:
    return digest([result.status, result.reason, result.ended_at, result.missed, result.metrics.get("time_s")])
