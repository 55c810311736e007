"""Finds a clang for tinygrad, which compiles every CPU kernel with one."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runner.core.task import digest
from runner.host.files import cache_dir, write_cached


def provide_clang() -> bool:
    """Points CC at the system's clang, or else at the one in the ziglang package. Returns False if there is none."""
    if found := next(clangs(), None):
        os.environ["CC"] = found
    return bool(found)


def clangs() -> Iterator[str]:
    # A CC that was exported for building software is usually gcc, which does not take tinygrad's flags.
    yield from (
        name for name in dict.fromkeys((os.environ.get("CC", ""), "clang")) if "clang" in name and shutil.which(name)
    )
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        return
    script = f'#!/bin/sh\nexec {shlex.quote(str(Path(spec.origin).with_name("zig")))} clang "$@"\n'
    path = cache_dir() / f"clang-{digest(script)}"
    if not path.exists() and not write_cached(path, script, 0o777):  # the cache folder is not writable
        write_cached(path := Path(tempfile.mkdtemp(prefix="tensorbench-")) / path.name, script, 0o777)
    yield str(path)
