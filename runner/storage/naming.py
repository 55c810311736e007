"""Gives a new sweep its entry in output_dir: its folder, or a link to its folder if Hydra placed that elsewhere."""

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
    if placed and placed.exists() and (not placed.is_dir() or any(file.suffix != ".tmp" for file in placed.iterdir())):
        raise UsageError(
            f"hydra.run.dir or hydra.sweep.dir names {placed}, which is in use, and a sweep needs a folder of its own. "
            "Give another, or end it in /${now:%Y-%m-%d_%H-%M-%S}."
        )


def free_name(output_dir: Path, stem: str | None = None) -> str:
    """Returns a name that is not in use, by default the time. A link to a deleted folder does not count as a use."""
    stem = (stem or "").lstrip(".") or time.strftime("%Y-%m-%d_%H-%M-%S")
    names = (stem if attempt == 1 else f"{stem}_{attempt}" for attempt in itertools.count(1))
    return next(name for name in names if not (output_dir / name).exists())


def take(draft: Path, path: Path, entry: Path) -> bool:
    """Moves the draft folder to `path`, with `entry` as its name in output_dir. Returns False if either is taken.

    A rename fails if its target is a folder with anything in it, so only one of several sweeps can take a name.
    """
    try:
        is_stale_link = entry.is_symlink() and not (entry / "sweep.json").exists()
        if is_stale_link and (not entry.exists() or entry.resolve() == path):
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
    """Moves the draft's files into a folder that the user made. That keeps its owner and mode, and may be a mount."""
    (path / "running").mkdir()  # this fails for all but one of several sweeps that want the folder
    for file in sorted(draft.iterdir(), key=lambda file: file.name == "sweep.json"):  # which marks a complete folder
        file.rename(path / file.name)
