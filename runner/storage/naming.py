"""A sweep's name in output_dir: its folder, or a link to one that lies elsewhere."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import time
from pathlib import Path

from runner.core.errors import UsageError


def refuse_existing(entry: Path | None, placed: Path | None = None) -> None:
    if entry and entry.exists() and entry.resolve() != placed:
        raise UsageError(f"name={entry.name} exists in {entry.parent}. Choose another, or `tensorbench resume` it.")
    if placed and placed.exists() and (not placed.is_dir() or any(each.suffix != ".tmp" for each in placed.iterdir())):
        raise UsageError(
            f"hydra.run.dir or hydra.sweep.dir names {placed}, which is in use, and a sweep needs a folder of its own. "
            "Give another, or end it in /${now:%Y-%m-%d_%H-%M-%S}."
        )


def free_name(output_dir: Path, stem: str | None = None) -> str:
    """By default the time. A link to a folder that has been deleted holds no name."""
    stem = (stem or "").lstrip(".") or time.strftime("%Y-%m-%d_%H-%M-%S")
    names = (stem if attempt == 1 else f"{stem}_{attempt}" for attempt in itertools.count(1))
    return next(name for name in names if not (output_dir / name).exists())


def take(draft: Path, path: Path, entry: Path) -> bool:
    """Renaming fails on a folder with anything in it, so only one of several racers wins."""
    try:
        if (
            entry.is_symlink()
            and not (entry / "sweep.json").exists()
            and (not entry.exists() or entry.resolve() == path)
        ):
            entry.unlink()
        with contextlib.ExitStack() as undo:
            if path != entry:
                entry.symlink_to(os.path.relpath(path, entry.parent))
                undo.callback(entry.unlink)
            _fill(path, draft) if draft.parent == path else draft.rename(path)
            undo.pop_all()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
            raise
        return False
    return True


def _fill(path: Path, draft: Path) -> None:
    """A folder that the user has made keeps its owner and mode, and may be a mount point."""
    (path / "running").mkdir()  # only one racer can
    for each in sorted(draft.iterdir(), key=lambda each: each.name == "sweep.json"):
        each.rename(path / each.name)
