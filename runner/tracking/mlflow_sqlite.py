"""Manages the files of a SQLite store: creates the store atomically, and corrects its paths after a move."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from runner.host.files import cache_dir, write_atomically, write_cached
from runner.tracking.address import ARTIFACTS_SUFFIX

_LOCK_TIMEOUT_S = 60
_MOVE_EXPERIMENT = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
_MOVE_RUNS = "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?"


def artifact_root(database: Path) -> str:
    """Returns the address of the folder beside the database that holds its artifacts."""
    return database.with_name(database.name + ARTIFACTS_SUFFIX).as_uri()


def exists(database: Path) -> bool:
    return database.is_file() and database.stat().st_size > 0


@contextlib.contextmanager
def locked(database: Path) -> Iterator[None]:
    """Holds a lock on the store, for the changes that MLflow cannot make from two processes at once."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(database.with_name(f".{database.name}.lock"), timeout=_LOCK_TIMEOUT_S):
        yield


def create(database: Path, version: str, build_empty: Callable[[], bytes]) -> None:
    """Creates the store unless it exists. MLflow takes a second or more to build an empty one, so that is cached."""
    if exists(database):
        return
    with locked(database):
        if exists(database):
            return
        cached = cache_dir() / f"empty-mlflow-{version}.db"
        empty = b""
        with contextlib.suppress(OSError):
            empty = cached.read_bytes()
        if not empty:
            write_cached(cached, empty := build_empty())
        for suffix in ("-journal", "-wal"):  # SQLite would replay what a deleted store left into the new one
            database.with_name(database.name + suffix).unlink(missing_ok=True)
        write_atomically(database, empty)


def follow_move(database: Path) -> None:
    """Points the artifacts that are kept beside the store at the store's present location.

    MLflow stores their absolute addresses and has no call to change them. Artifacts kept elsewhere are left alone.
    """
    root = artifact_root(database)
    with contextlib.closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
            return
        for number, old in connection.execute("SELECT experiment_id, artifact_location FROM experiments").fetchall():
            new = f"{root}/{number}"
            endings = (f"/{quote(database.name)}{ARTIFACTS_SUFFIX}/{number}", f".db{ARTIFACTS_SUFFIX}/{number}")
            if old and old != new and old.startswith("file:") and old.endswith(endings):
                connection.execute(_MOVE_EXPERIMENT, (new, number))
                connection.execute(_MOVE_RUNS, (old, new, number))
