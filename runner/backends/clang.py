"""A clang for tinygrad, which compiles every CPU kernel with one."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from runner.core.files import cache_dir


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
    path = cache_dir() / f"clang-{hashlib.sha256(script.encode()).hexdigest()[:12]}"
    if not path.exists():
        try:
            _write_script(path, script)
        except OSError:  # no home to write to
            _write_script(path := Path(tempfile.mkdtemp(prefix="tensorbench-")) / path.name, script)
    os.environ["CC"] = str(path)
    return True


def _write_script(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(script)
    draft.chmod(0o755)
    draft.replace(path)
