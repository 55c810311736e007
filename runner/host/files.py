"""Writes files so that they are either complete or absent, and finds the cache folder."""

from __future__ import annotations

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from runner.core.errors import StorageError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a full or read-only disk into a message."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"cannot write {path}: {error.strerror or error}. What was stored before is intact. "
            "Make room or make it writable, or choose another output_dir."
        ) from error


def write_atomically(path: Path, content: str | bytes, mode: int = 0o666, replace: bool = True) -> bool:
    """Writes a temporary file and renames it. Without `replace`, it returns False if the path already exists.

    That is found out by making a hard link, because on NFS a link asks the server, and not the client's cache.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            if replace:
                temporary.replace(path)
            return replace or _link(temporary, path)
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()


def _link(source: Path, path: Path) -> bool:
    try:
        os.link(source, path)
    except FileExistsError:
        return False
    except OSError:  # a file system with no links
        if path.exists():
            return False
        source.replace(path)
    return True


def list_names(folder: Path) -> set[str]:
    """Use this to see what another machine has written. NFS caches "no such file", but a listing asks the server."""
    try:
        return set(os.listdir(folder))
    except FileNotFoundError:
        return set()


def write_out(path: Path, text: str) -> bool:
    """Writes to a path that the user named. Returns False if that is not a regular file, such as /dev/stdout.

    Such a path is written in place, since a rename would replace it.
    """
    with writing(path):
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path.resolve(), text)
    return True


def cache_dir() -> Path:
    if chosen := os.environ.get("TENSORBENCH_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorbench"


def temporary_file_on_disk() -> IO[bytes]:
    """Opens a file that has no name, so that no crash leaves it behind. It avoids a folder that is held in memory."""
    import psutil  # only the parent has it

    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}

    def is_in_memory(folder: Path) -> bool:
        return next((mounts[path] for path in (folder, *folder.parents) if path in mounts), "") in ("tmpfs", "ramfs")

    try:
        folders = [Path(folder).resolve() for folder in (tempfile.gettempdir(), "/var/tmp", cache_dir(), Path.cwd())]
        usable = [folder for folder in folders if os.access(folder, os.W_OK) and not is_in_memory(folder)]
        return tempfile.TemporaryFile(dir=next(iter(usable), None))
    except OSError as error:
        raise StorageError(f"cannot make a temporary file: {error}. Point TMPDIR at a writable folder.") from error


def write_cached(path: Path, content: str | bytes, mode: int = 0o666) -> bool:
    """Writes something that can be made again, so a failure is no error. Returns whether it was written."""
    with contextlib.suppress(OSError, StorageError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content, mode)
        return True
    return False
