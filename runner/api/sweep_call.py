"""`tensorbench.sweep`. It uses a child process, since a sweep changes the global state of Hydra, MLflow and logging."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from runner.api.results import Results
from runner.core.errors import StorageError, UsageError
from runner.core.result import Result
from runner.core.task import Job
from runner.storage.folder import SweepFolder


def sweep(*overrides: str, **keys: Any) -> Results:
    """Does what `tensorbench` does with these arguments. A keyword is a key: a list sweeps it, and a dict nests."""
    for word in overrides:
        if not isinstance(word, str | os.PathLike):
            raise UsageError(f"an override is text, such as 'size=64', not a {type(word).__name__}. Keys are keywords.")
    reply = in_child(argv=overrides, keys=keys)
    if "jobs" in reply:
        return Results(Result.of(Job.from_json(job)) for job in reply["jobs"])
    folder = SweepFolder(Path(reply["folder"]))
    return Results(folder.results(), folder)


def in_child(**order: Any) -> dict[str, Any]:
    """Has api/sweep_process.py carry out the order, and returns its reply. An error there is raised again here."""
    text = json.dumps(order, default=_plain)
    with tempfile.TemporaryFile() as replies:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "runner.api.sweep_process", str(replies.fileno())],
            stdin=subprocess.PIPE,
            stdout=sys.stderr if _has_terminal() else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[replies.fileno()],
            start_new_session=True,  # Ctrl-C reaches it through us, whether it came from a terminal or a notebook
        )
        with child:
            try:
                assert child.stdin
                with contextlib.suppress(BrokenPipeError), child.stdin:
                    child.stdin.write(text.encode())
                _relay(child)
            except BaseException:
                child.send_signal(signal.SIGINT)
                _relay(child)
                raise
        replies.seek(0)
        reply = json.loads(replies.read() or "{}")
    if "error" in reply:
        raise (UsageError if reply["is_mistake"] else StorageError)(reply["error"])
    if not reply:
        raise StorageError(f"the sweep's process ended with status {child.returncode}. Its messages say why.")
    return reply


def _relay(child: subprocess.Popen[bytes]) -> None:
    """Copies the child's output to sys.stderr until the child ends. A notebook shows only what is written that way."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while child.stdout:
        ended = child.poll() is not None
        if select.select([child.stdout], [], [], 0 if ended else 0.2)[0]:
            if not (data := os.read(child.stdout.fileno(), 2**16)):
                break
            with contextlib.suppress(OSError, ValueError, AttributeError):  # sys.stderr may be closed or full
                sys.stderr.write(decoder.decode(data))
                sys.stderr.flush()
        elif ended:  # something that it started may keep the pipe open
            break
    child.wait()


def _has_terminal() -> bool:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return sys.stderr.isatty() and os.isatty(sys.stderr.fileno())
    return False


def _plain(value: Any) -> Any:
    """Converts a keyword's value that JSON cannot hold."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return f"range({value.start},{value.stop},{value.step})"
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's numbers and arrays
        return value.tolist()
    raise UsageError(f"a key takes text, numbers, lists and dicts, not {value!r}. Write it as on the command line.")
