"""Which MLflow store and experiment a sweep is mirrored to. Deciding that does not load MLflow."""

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
RESERVED_NAMES = frozenset(DATABASE + suffix for suffix in ("", ARTIFACTS_SUFFIX, "-journal", "-wal", "-shm"))
DEFAULT_EXPERIMENT = "tensorbench"

_SQL_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_REMEDY = "Give a server, as in http://HOST:5000, or a database, as in sqlite:///runs.db."


@dataclass(frozen=True)
class Tracking:
    uri: str | None  # None is the store in the sweep's output_dir, wherever that is now
    experiment: str

    @classmethod
    def choose(cls, uri: str | None, experiment: str | None) -> Tracking:
        """For a new sweep: what was given, else MLflow's environment variables, else the defaults."""
        uri = (uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
        if not experiment.strip() or len(experiment) > 256:  # the width of the column in MLflow's databases
            raise UsageError("tracking.experiment needs a name of 1 to 256 characters that is not blank.")
        return cls(_usable(uri) if uri else None, _named_for(uri, experiment))

    @classmethod
    def of(
        cls, folder: SweepFolder, uri: str | None = None, experiment: str | None = None, *, browsing: bool = False
    ) -> Tracking:
        """For a stored sweep: what was given, else the environment variables, else what the sweep was run with."""
        manifest = folder.manifest
        chosen = cls.choose(uri, experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or manifest.tracking_experiment)
        if chosen.uri is not None or manifest.tracking_uri is None:
            return chosen
        recorded = cls(manifest.tracking_uri, _named_for(manifest.tracking_uri, chosen.experiment))
        if database := recorded.database(folder.output_dir):
            # A sweep that has been moved must not bring back the directories that it came from.
            return recorded if database.parent.is_dir() else chosen
        if MASK in manifest.tracking_uri and not (browsing and recorded.is_server):  # a browser logs in by itself
            raise UsageError(
                f"sweep {folder.name} is tracked at {manifest.tracking_uri} but its credentials are never stored. "
                "Give the whole address again, in MLFLOW_TRACKING_URI or as tracking.uri=ADDRESS."
            )
        return recorded

    @property
    def is_server(self) -> bool:
        """False for a database, which MLflow's library opens itself."""
        return self.uri is not None and _scheme(self.uri) not in _SQL_SCHEMES

    def database(self, output_dir: Path) -> Path | None:
        """The file of a SQLite store."""
        if self.uri is None:
            return output_dir.resolve() / DATABASE
        return _sqlite_path(self.uri) if _scheme(self.uri) == "sqlite" else None

    def shown(self, output_dir: Path) -> str:
        """The store, as messages name it."""
        return str(self.database(output_dir) or redact(self.uri or ""))

    def without_secrets(self, text: str) -> str:
        """Libraries quote pieces of an address they cannot parse, which `redact` would not recognise as one."""
        text = redact(text)
        if self.uri is not None:
            pieces = re.compile(r"[^:/@?#&;=]+")
            secrets = set(pieces.findall(self.uri)) - set(pieces.findall(redact(self.uri)))
            for secret in sorted(secrets | {unquote(each) for each in secrets}, key=len, reverse=True):
                text = re.sub(rf"(?i)(?<![a-z0-9]){re.escape(secret)}(?![a-z0-9])", MASK, text)
        return text


def _named_for(uri: str, experiment: str) -> str:
    """On Databricks an experiment is an absolute path in the workspace."""
    return f"/Shared/{experiment}" if "databricks" in (uri, _scheme(uri)) and experiment[0] != "/" else experiment


def _usable(uri: str) -> str:
    scheme = _scheme(uri)
    if scheme == "sqlite":
        path = _sqlite_path(uri)
        if path.name in ("", ":memory:") or path.is_dir():
            raise UsageError(f"the tracking address {redact(uri)} names no database file. {_REMEDY}")
        _, mark, options = uri.partition("?")
        return "sqlite:///" + str(path.resolve()).replace("%", "%25").replace("?", "%3F") + mark + options
    if "://" in uri and re.search(r"\s", uri):  # not echoed: `redact` takes a space for the end of an address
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
    """Without the driver of `postgresql+psycopg://`."""
    return uri.partition(":")[0].partition("+")[0].lower() if ":" in uri else ""


def _sqlite_path(uri: str) -> Path:
    return Path(os.path.expanduser(unquote(uri.partition(":///")[2].partition("?")[0])))


def _plugin_schemes() -> set[str]:
    from importlib.metadata import entry_points

    return entry_points(group="mlflow.tracking_store").names
