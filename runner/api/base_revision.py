"""Checks out another revision of the user's repository, for `ab --base`. Nothing is written to the repository."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from runner.core.errors import UsageError
from runner.core.task import Job
from runner.host.files import cache_dir, writing

KEPT_S = 14 * 24 * 3600  # a checkout that has not been used for so long is deleted
_TOP_MODULE = re.compile(r"(?:src/|lib/|python/)?(\w+)(?:/__init__)?\.py")


class BaseRevision:
    def __init__(self, revision: str) -> None:
        try:
            self._repo = Path(_git("rev-parse", "--show-toplevel")).resolve()
        except UsageError:
            raise UsageError("--base needs git, and the working directory to be in a repository.") from None
        try:
            self.commit = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        except UsageError:
            raise UsageError(
                f"--base {revision}: there is no such commit. In a shallow clone, fetch it first."
            ) from None
        self._tree = cache_dir().resolve() / "revisions" / self.commit
        self._files = set(_git("ls-tree", "-r", "-z", "--full-tree", "--name-only", self.commit).split("\0"))

    def sides(self, pairs: list[tuple[Job, Job]]) -> list[tuple[Job, Job]]:
        """Gives side A this revision and side B the working tree, in the form that worker/revision.py describes."""
        files = self._files | set(_git("-C", str(self._repo), "ls-files", "-z").split("\0"))
        names = {found[1] for file in files if (found := _TOP_MODULE.fullmatch(file))} - sys.stdlib_module_names
        working = {"repo": str(self._repo), "names": sorted(names)}
        known = {(self._repo / file).parent for file in self._files}
        known |= {parent for folder in known for parent in folder.parents}
        folders = {Path(file).resolve().parent for a, _ in pairs for file in a.files}
        borrowed = sorted(str(folder) for folder in folders - known if folder.is_relative_to(self._repo))
        base = working | {"commit": self.commit, "tree": str(self._tree), "borrowed": borrowed}
        # The revision's files may begin with other imports, so each side makes its own in its workers.
        return [(replace(a, revision=base, imports=[]), replace(b, revision=working, imports=[])) for a, b in pairs]

    def check_out(self) -> None:
        """Writes the revision's files to the cache folder, and deletes checkouts that are no longer used.

        It uses a temporary index, because `git worktree` leaves a record behind and `git archive` can skip files.
        """
        with writing(self._tree):
            self._tree.parent.mkdir(parents=True, exist_ok=True)
            if not self._tree.is_dir():
                with tempfile.TemporaryDirectory(dir=self._tree.parent) as draft:
                    git = ("-C", str(self._repo), "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
                    _git(*git, "read-tree", self.commit, GIT_INDEX_FILE=f"{draft}/index")
                    Path(draft, "tree").mkdir()
                    _git(*git, "checkout-index", "--all", f"--prefix={draft}/tree/", GIT_INDEX_FILE=f"{draft}/index")
                    with contextlib.suppress(OSError):  # another command has just made the same checkout
                        Path(draft, "tree").rename(self._tree)
            os.utime(self._tree)
            for other in self._tree.parent.iterdir():
                with contextlib.suppress(OSError):
                    if time.time() - other.stat().st_mtime > KEPT_S:
                        shutil.rmtree(other)


def _git(*arguments: str, **variables: str) -> str:
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | variables)
    except OSError as error:
        raise UsageError(f"--base cannot run git: {error.strerror}.") from None
    if done.returncode:
        raise UsageError(f"--base: git failed: {' '.join(os.fsdecode(done.stderr).split())[:300]}")
    return os.fsdecode(done.stdout).rstrip("\n")
