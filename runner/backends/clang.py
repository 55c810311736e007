"""A clang for tinygrad, which compiles every CPU kernel with one."""

from __future__ import annotations

import functools
import importlib.util
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from runner.core.files import cache_dir, write_cached
from runner.core.task import digest


@functools.cache
def provide_clang() -> bool:
    """Points CC at the system's clang, or else at the one in the ziglang package. False if there is neither."""
    # A CC that was exported for building software is usually gcc, which does not take tinygrad's flags.
    for name in (os.environ.get("CC", ""), "clang"):
        if "clang" in name and shutil.which(name):
            os.environ["CC"] = name
            return True
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        return False
    script = f'#!/bin/sh\nexec {shlex.quote(str(Path(spec.origin).with_name("zig")))} clang "$@"\n'
    path = cache_dir() / f"clang-{digest(script)}"
    if not path.exists() and not write_cached(path, script, 0o777):  # no home to write to
        write_cached(path := Path(tempfile.mkdtemp(prefix="tensorbench-")) / path.name, script, 0o777)
    os.environ["CC"] = str(path)
    return True
