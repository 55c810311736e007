"""Writes that either happen whole or not at all, and the folder for what can be recomputed."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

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
    """False if it may not `replace` a file that is there. A link asks the server of NFS, and not the client's cache."""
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
    """The way to see what another machine has written: NFS remembers "no such file", but a listing asks afresh."""
    try:
        return set(os.listdir(folder))
    except FileNotFoundError:
        return set()


def write_out(path: Path, text: str) -> bool:
    """To a path that the user named. False if that is no file, such as /dev/stdout, which a rename would replace."""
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


def write_cached(path: Path, content: str | bytes, mode: int = 0o666) -> bool:
    """For what can be made again: False if it cannot be written."""
    with contextlib.suppress(OSError, StorageError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content, mode)
        return True
    return False
