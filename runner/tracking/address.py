"""Decides which MLflow store and experiment a sweep is mirrored to, without importing MLflow, which is slow."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from runner.core.errors import UsageError
from runner.core.redaction import MASK, redact
from runner.storage.folder import SweepFolder

DATABASE = "mlflow.db"
ARTIFACTS_SUFFIX = ".artifacts"
# A sweep's folder lies beside the store's files, so it must not have one of their names.
RESERVED_NAMES = frozenset(DATABASE + suffix for suffix in ("", ARTIFACTS_SUFFIX, "-journal", "-wal", "-shm"))
DEFAULT_EXPERIMENT = "tensorbench"

_SQL_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_REMEDY = "Give a server, as in http://HOST:5000, or a database, as in sqlite:///runs.db."


@dataclass(frozen=True)
class Tracking:
    """The address of an MLflow store, and the name of an experiment in it."""

    uri: str | None  # None means the store in the sweep's output_dir, even after that folder has been moved
    experiment: str

    @classmethod
    def choose(cls, uri: str | None, experiment: str | None) -> Tracking:
        """Chooses for a new sweep: the arguments first, then MLflow's environment variables, then the defaults."""
        uri = (uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
        if not experiment.strip() or len(experiment) > 256:  # the width of the column in MLflow's databases
            raise UsageError("tracking.experiment needs a name of 1 to 256 characters that is not blank.")
        return cls(_checked_uri(uri) if uri else None, _experiment_name(uri, experiment))

    @classmethod
    def of(
        cls, folder: SweepFolder, uri: str | None = None, experiment: str | None = None, *, browsing: bool = False
    ) -> Tracking:
        """Chooses for a stored sweep: the arguments first, then the environment variables, then what it was run with.

        `browsing` accepts a server's address without its credentials, because a browser logs in by itself.
        """
        manifest = folder.manifest
        chosen = cls.choose(uri, experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or manifest.tracking_experiment)
        if chosen.uri is not None or manifest.tracking_uri is None:
            return chosen
        recorded = cls(manifest.tracking_uri, _experiment_name(manifest.tracking_uri, chosen.experiment))
        if database := recorded.database(folder.output_dir):
            # A sweep that has been moved must not create again the directories that it came from.
            return recorded if database.parent.is_dir() else chosen
        if MASK in manifest.tracking_uri and not (browsing and recorded.is_server):
            raise UsageError(
                f"sweep {folder.name} is tracked at {manifest.tracking_uri} but its credentials are never stored. "
                "Give the whole address again, in MLFLOW_TRACKING_URI or as tracking.uri=ADDRESS."
            )
        return recorded

    @property
    def is_server(self) -> bool:
        """Is true for a tracking server, and false for a database, which MLflow's library opens directly."""
        return self.uri is not None and _scheme(self.uri) not in _SQL_SCHEMES

    def database(self, output_dir: Path) -> Path | None:
        """Returns the file of a SQLite store, or None for any other store."""
        if self.uri is None:
            return output_dir.resolve() / DATABASE
        return _sqlite_path(self.uri) if _scheme(self.uri) == "sqlite" else None

    def shown(self, output_dir: Path) -> str:
        """Returns the name of the store for messages, without credentials."""
        return str(self.database(output_dir) or redact(self.uri or ""))

    def without_secrets(self, text: str) -> str:
        """Masks the credentials in an error message.

        Libraries quote pieces of an address that they cannot parse, and `redact` recognises only a whole address.
        """
        text = redact(text)
        if self.uri is not None:
            pieces = re.compile(r"[^:/@?#&;=]+")
            secrets = set(pieces.findall(self.uri)) - set(pieces.findall(redact(self.uri)))
            for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
                text = re.sub(rf"(?i)(?<![a-z0-9]){re.escape(secret)}(?![a-z0-9])", MASK, text)
        return text


def _experiment_name(uri: str, experiment: str) -> str:
    """Returns the experiment's name in this store. On Databricks it must be an absolute path in the workspace."""
    return f"/Shared/{experiment}" if "databricks" in (uri, _scheme(uri)) and experiment[0] != "/" else experiment


def _checked_uri(uri: str) -> str:
    """Returns the address, with a SQLite file's path made absolute. Raises UsageError if MLflow cannot use it."""
    scheme = _scheme(uri)
    if scheme == "sqlite":
        path = _sqlite_path(uri)
        if path.name in ("", ":memory:") or path.is_dir():
            raise UsageError(f"the tracking address {redact(uri)} names no database file. {_REMEDY}")
        _, mark, options = uri.partition("?")
        return "sqlite:///" + str(path.resolve()).replace("%", "%25").replace("?", "%3F") + mark + options
    if "://" in uri and re.search(r"\s", uri):  # the message omits the address, since `redact` would stop at the space
        raise UsageError("the tracking address has a space in it. Write it as %20.")
    if scheme in ("http", "https", *_SQL_SCHEMES):
        if not re.match(r"[\w+]+://[^/]" if scheme.startswith("http") else r"[\w+]+://.", uri):
            raise UsageError(f"the tracking address has no host after {scheme}://. {_REMEDY}")
        return uri
    if uri == "databricks" or scheme == "databricks" or scheme in _plugin_schemes():
        return uri
    shown = redact(uri) if "://" in uri else redact(f"://{uri}").removeprefix("://")
    if scheme == "file" or ":" not in uri:
        raise UsageError(f"the tracking address {shown} is a file store, which MLflow no longer supports. {_REMEDY}")
    raise UsageError(f"MLflow knows no store like the tracking address {shown}. {_REMEDY}")


def _scheme(uri: str) -> str:
    """Returns the scheme without a driver, so it is "postgresql" for `postgresql+psycopg://`."""
    return uri.partition(":")[0].partition("+")[0].lower() if ":" in uri else ""


def _sqlite_path(uri: str) -> Path:
    return Path(os.path.expanduser(unquote(uri.partition(":///")[2].partition("?")[0])))


def _plugin_schemes() -> set[str]:
    """Returns the schemes that installed plug-ins add to MLflow."""
    from importlib.metadata import entry_points

    return entry_points(group="mlflow.tracking_store").names
