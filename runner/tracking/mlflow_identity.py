"""Which of a store's runs are a sweep's, and what they are tagged with, when names are reused and folders copied.

A sweep is its `uid` with its name, since a copy has the same `uid`. Of the sweeps that have had one name, the latest
has it as its `sweep` tag, and the others have the start of their `uid` after it.
"""

from __future__ import annotations

import contextlib

from runner.core.task import digest
from runner.storage.folder import SweepFolder
from runner.tracking.mlflow_content import text
from runner.tracking.mlflow_store import Run, Store

# The UI hides tags that begin with "mlflow.", and these are only bookkeeping.
UID = "mlflow.tensorbench.sweep"
KEY = "mlflow.tensorbench.key"
NAME = "mlflow.tensorbench.name"  # a digest. A run of an earlier release has only its `sweep` tag
CREATED = "mlflow.tensorbench.created"


def identity(folder: SweepFolder) -> dict[str, str]:
    return {UID: folder.manifest.uid, NAME: digest(text(folder.name))}


def own_runs(store: Store, experiment_id: str, folder: SweepFolder) -> dict[str, Run]:
    """By their tasks' keys. In the store beside it, a folder that has been renamed keeps its runs."""
    name, by_name = text(folder.name), {}  # type: ignore[var-annotated]
    for run in store.runs(experiment_id, UID, folder.manifest.uid):
        by_name.setdefault(run.tags.get(NAME) or digest(run.tags.get("sweep", name)), {})[run.tags[KEY]] = run
    if by_name and digest(name) not in by_name and store.is_beside(folder.output_dir):
        present = {
            digest(text(each.name))
            for each in SweepFolder.all(folder.output_dir)
            if each.manifest.uid == folder.manifest.uid
        }
        return next((runs for other, runs in by_name.items() if other not in present), {})
    return by_name.get(digest(name), {})


def claim_name(store: Store, experiment_id: str, folder: SweepFolder) -> dict[str, str]:
    """The tags that say which sweep a run is of."""
    name, manifest = text(folder.name), folder.manifest
    others = [
        run for run in store.runs(experiment_id, "sweep", name) if run.tags.get(UID, manifest.uid) != manifest.uid
    ]
    if any(float(run.tags.get(CREATED, 0)) > manifest.created_at for run in others):
        name, others = f"{name} ({manifest.uid[:6]})", []
    with contextlib.suppress(Exception):  # on a shared server they may be someone else's
        for run in others:
            store.tag(run, {"sweep": f"{name} ({run.tags[UID][:6]})", NAME: digest(name)})
    return {**identity(folder), "sweep": name, CREATED: repr(manifest.created_at)}
