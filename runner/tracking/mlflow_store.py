"""The one file that imports MLflow, private parts included, for which pyproject.toml bounds its version.

It uses MLflow's store interface, the one that plug-ins implement. `MlflowClient` on top of that fetches a run again
for every upload, prints to standard output, and puts a database's artifacts in the working directory.
"""

from __future__ import annotations

import contextlib
import gc
import getpass
import logging
import os
import re
import sqlite3
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from runner.tracking import mlflow_sqlite, mlflow_view
from runner.tracking.address import DATABASE, Tracking
from runner.tracking.mlflow_content import Values
from runner.tracking.patience import Patience

_MAX_METRICS = 800  # a batch may hold 1,000 things in all
_MIGRATING_S = 300
_MAX_PARAMS = 100  # in one batch


@dataclass
class Run:
    id: str
    status: str
    artifact_uri: str
    tags: dict[str, str]


def configure(timeout_s: int) -> None:
    """Quietens MLflow and bounds its requests. Call it before `load`, from the main thread: it sets variables."""
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_CONFIGURE_LOGGING="false")
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", str(timeout_s))
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # its own would outlast any patience
    libraries = ("mlflow", "alembic", "sqlalchemy", "urllib3")
    for name in libraries:
        logging.getLogger(name).handlers = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    warnings.filterwarnings("ignore", module=rf"({'|'.join(libraries)}|pydantic)\b")


def load(tracking: Tracking) -> None:
    """Imports all that the store will need."""
    collecting = gc.isenabled()
    gc.disable()  # a quarter of the import would go on searching its new objects for cycles
    try:
        import mlflow

        if not tracking.is_server:
            import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    finally:
        gc.freeze()
        if collecting:
            gc.enable()


class Store:
    def __init__(
        self,
        tracking: Tracking,
        output_dir: Path,
        patience: Patience,
    ) -> None:
        """Opens the store, and creates it if it is a file. Each call that can hang is made with `patience`."""
        import mlflow
        from mlflow.tracking import _get_store

        self._request = patience.request
        self._database = tracking.database(output_dir)
        self._artifact_root = mlflow_sqlite.artifact_root(self._database or output_dir.resolve() / DATABASE)
        self._uri = tracking.uri or ""
        if self._database:
            from sqlalchemy import URL

            mlflow_sqlite.create(self._database, mlflow.__version__, _build_empty)
            if os.access(self._database, os.W_OK):
                mlflow_sqlite.follow_move(self._database)
            # SQLAlchemy's versions differ in which characters of a path they escape.
            self._uri = str(URL.create("sqlite", database=str(self._database))) + "".join(self._uri.partition("?")[1:])
        with contextlib.ExitStack() as stack:
            is_database = not (tracking.is_server or self._database)
            if is_database:
                from sqlalchemy import NullPool, create_engine

                connection = stack.enter_context(self._request(create_engine(self._uri, poolclass=NullPool).connect))
                if connection.dialect.name == "postgresql":  # two sweeps must not both make its tables
                    self._request(partial(_lock, connection), extra_s=_MIGRATING_S)
            # A database that has answered gets the time to make its tables: cut short, it would be left half made.
            opening = partial(_get_store, self._uri, self._artifact_root)
            self._store = self._request(opening, extra_s=_MIGRATING_S * is_database)

    def application(self) -> Any:
        """MLflow's UI on this store, as a Flask application."""
        os.environ.update(
            # How `mlflow server` passes its options on. They are read during the import.
            _MLFLOW_SERVER_FILE_STORE=self._uri,
            _MLFLOW_SERVER_REGISTRY_STORE=self._uri,
            _MLFLOW_SERVER_ARTIFACT_ROOT=self._artifact_root,
            MLFLOW_TRACKING_URI=self._uri,
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
            MLFLOW_MODEL_CATALOG_URI="",  # or it is fetched from the internet
        )
        from mlflow.server import app

        return app

    def is_beside(self, output_dir: Path) -> bool:
        return self._database == output_dir.resolve() / DATABASE

    def find_experiment(self, name: str) -> Any:
        found = self._call("get_experiment_by_name", name)
        return found if found is not None and found.lifecycle_stage == "active" else None

    def our_experiments(self) -> list[str]:
        found = self._call("search_experiments")
        return [str(each.experiment_id) for each in found if mlflow_view.VIEW_TAG in each.tags]

    def experiment(self, name: str) -> str:
        """The id of the experiment, which is created if need be."""
        from mlflow.entities import ExperimentTag

        if (found := self.find_experiment(name)) is None:
            with mlflow_sqlite.locked(self._database) if self._database else contextlib.nullcontext():
                found = self._create_experiment(name)
        if found.tags.get(mlflow_view.VIEW_TAG) != mlflow_view.VIEW:
            with contextlib.suppress(Exception):  # someone else's experiment may take our runs but not our tags
                view = ExperimentTag(mlflow_view.VIEW_TAG, mlflow_view.VIEW)
                self._call("set_experiment_tag", found.experiment_id, view)
        return str(found.experiment_id)

    def runs(self, experiment_id: str, tag: str, value: str) -> list[Run]:
        from mlflow.entities import ViewType

        # A filter has no escapes, so a pattern stands in for what could end its text.
        pattern = re.sub(r"""['"`\\]""", "_", value)
        query = [experiment_id], f"tags.`{tag}` {'=' if pattern == value else 'LIKE'} '{pattern}'", ViewType.ACTIVE_ONLY
        runs, token = [], None
        while True:
            page = self._call("search_runs", *query, max_results=200, page_token=token)
            runs += [_plain(run) for run in page if run.data.tags[tag] == value]
            if not (token := page.token):
                return runs

    def create_run(self, experiment_id: str, name: str, started_at: float, tags: dict[str, str]) -> Run:
        """The tags are its identity. A proxy may report an error for a run that was made, so it is looked for."""
        from mlflow.entities import ViewType

        create = partial(self._store.create_run, experiment_id, _user(), _ms(started_at), _tags(tags), name)
        query = [experiment_id], " and ".join(f"tags.`{k}` = '{v}'" for k, v in tags.items()), ViewType.ACTIVE_ONLY
        return _plain(self._request(create, lambda: next(iter(self._store.search_runs(*query)), None) or create()))

    def log(self, run: Run, values: Values, at: float) -> None:
        """The tags go last. Logging the same again changes nothing."""
        from mlflow.entities import Metric, Param

        params = [Param(name, value) for name, value in values.params.items()]
        while len(params) > _MAX_PARAMS:
            self._call("log_batch", run.id, [], params[:_MAX_PARAMS], [])
            del params[:_MAX_PARAMS]
        metrics = [Metric(name, value, _ms(at), step) for name, value, step in values.metrics]
        while len(metrics) > _MAX_METRICS:
            self._call("log_batch", run.id, metrics[:_MAX_METRICS], [], [])
            del metrics[:_MAX_METRICS]
        self._call("log_batch", run.id, metrics, params, _tags(values.tags))
        run.tags.update(values.tags)

    def tag(self, run: Run, tags: dict[str, str]) -> None:
        self._call("log_batch", run.id, [], [], _tags(tags))
        run.tags.update(tags)

    def untag(self, run: Run, name: str) -> None:
        self._call("delete_tag", run.id, name)
        del run.tags[name]

    def upload(self, run: Run, name: str, text: str) -> None:
        content = text.encode(errors="backslashreplace")
        if run.artifact_uri.startswith("file:///"):
            directory = Path(unquote(run.artifact_uri.removeprefix("file://")))
            directory.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
            return
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, name)
            path.write_bytes(content)
            self._request(
                lambda: get_artifact_repository(run.artifact_uri, tracking_uri=self._uri).log_artifact(str(path)),
                extra_s=len(content) / 1e6,
            )

    def end(self, run: Run, status: str, ended_at: float) -> None:
        from mlflow.entities import RunStatus

        self._call("update_run_info", run.id, RunStatus.from_string(status), _ms(ended_at), None)
        run.status = status

    def delete(self, run: Run) -> None:
        self._call("delete_run", run.id)

    def _create_experiment(self, name: str) -> Any:
        from mlflow.entities import ExperimentTag
        from mlflow.exceptions import MlflowException

        found = self._call("get_experiment_by_name", name)
        if found is not None and found.lifecycle_stage == "active":
            return found
        if found is not None:  # a deleted experiment keeps its name, and only a live one can be renamed
            self._call("restore_experiment", found.experiment_id)
            try:
                self._call("rename_experiment", found.experiment_id, f"{name[:200]} (deleted {time.time():.3f})")
            finally:
                self._call("delete_experiment", found.experiment_id)
        tags = {**mlflow_view.KIND_TAG, mlflow_view.VIEW_TAG: mlflow_view.VIEW}
        try:
            self._call("create_experiment", name, None, [ExperimentTag(*each) for each in tags.items()])
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another machine was first
                raise
        return self._call("get_experiment_by_name", name)

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        return self._request(partial(getattr(self._store, method), *args, **options))


def _lock(connection: Any) -> None:
    """Until the connection is closed."""
    connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
        "SELECT pg_advisory_lock(hashtext('tensorbench'))"
    )


def _build_empty() -> bytes:
    """A new store's file, built in memory. Its artifact root is a stand-in that `follow_move` replaces."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    store = SqlAlchemyStore("sqlite:///:memory:", mlflow_sqlite.artifact_root(Path("/", DATABASE)))
    with store.engine.connect() as connection, tempfile.TemporaryDirectory() as scratch:
        with contextlib.closing(sqlite3.connect(path := Path(scratch, DATABASE))) as file:
            connection.connection.driver_connection.backup(file)  # not `serialize`, which needs SQLite 3.36
        return path.read_bytes()


def _plain(run: Any) -> Run:
    return Run(run.info.run_id, run.info.status, run.info.artifact_uri, dict(run.data.tags))


def _tags(tags: dict[str, str]) -> list[Any]:
    from mlflow.entities import RunTag

    return [RunTag(name, value) for name, value in tags.items()]


def _ms(seconds: float) -> int:
    return int(seconds * 1000)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
