"""Where a new sweep is stored and tracked."""

from __future__ import annotations

import os
import re
from pathlib import Path

from runner.backends.catalog import distributions
from runner.config import flags, hydra_settings
from runner.config.sweep import Sweep
from runner.core.environment import describe_sweep
from runner.core.errors import UsageError
from runner.core.redaction import redact
from runner.core.task import Job
from runner.storage.folder import Manifest, SweepFolder, refuse_existing
from runner.tracking.address import DEFAULT_EXPERIMENT, RESERVED_NAMES, Tracking


class Destination:
    """Where a new sweep will go. Making one finds the mistakes in that, and writes nothing."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, settings = sweep, sweep.settings
        if not settings.output_dir.strip() or "\0" in settings.output_dir:
            raise UsageError("output_dir is empty. Give a folder, or leave it out for outputs.")
        self.output_dir, self._name = Path(os.path.expanduser(settings.output_dir)).absolute(), settings.name
        if os.path.isfile(self.output_dir):
            raise UsageError(f"output_dir={settings.output_dir} is a file. Give a folder.")
        if (name := settings.name) is not None:
            if (
                not name.strip()
                or name.startswith(".")
                or re.search(r"[/\\\x00-\x1f]", name)
                or len(os.fsencode(name)) > 200
            ):
                raise UsageError(
                    f"name={name} must be one folder's name inside output_dir: up to 200 bytes, with no slash and no "
                    "leading dot. To store the sweep elsewhere, set output_dir."
                )
            if name in RESERVED_NAMES:
                raise UsageError(f"name={name} is taken by the MLflow store. Choose another.")
            refuse_existing(self.output_dir / name)
        tracking = settings.tracking
        self.tracking = Tracking.choose(tracking.uri, tracking.experiment) if tracking.enabled else None

    def create(self, jobs: list[Job], command: list[str]) -> SweepFolder:
        given = self._sweep.settings.tracking
        tracking = self.tracking or Tracking(None, given.experiment or DEFAULT_EXPERIMENT)
        if self.tracking is None and given.uri:  # for a later `sync`
            tracking = Tracking.choose(given.uri, given.experiment)
        manifest = Manifest(
            command=[redact(word) for word in command],
            working_dir=os.getcwd(),
            environment=describe_sweep(distributions()),
            strict=self._sweep.settings.strict,
            tracking_enabled=self.tracking is not None,
            tracking_uri=tracking.uri and redact(tracking.uri),
            tracking_experiment=tracking.experiment,
            launcher=hydra_settings.launcher(self._sweep.first),
        )
        return SweepFolder.create(self.output_dir, self._name, manifest, jobs, flags.config_text(self._sweep))
