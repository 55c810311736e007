"""Runs Slurm's own commands. A function that may return None does so when Slurm cannot be asked."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable

from runner.core.errors import UsageError

USUAL_ARRAY_SIZE = 1000
_OUT_OF_SERVICE = re.compile(r"down|drain|fail|inval|unknown|future|.*\*$")  # a star is a node that does not respond


def queued() -> dict[str, str] | None:
    """Returns the state of each of the user's jobs that is waiting or running, in hidden partitions too."""
    found = _ask("squeue", "--all", "--array", "--noheader", "--format=%i %T", f"--user={os.getuid()}")
    return None if found is None else dict(re.findall(r"(\S+) (\S+)", found))


def cancel(job_ids: Iterable[str]) -> None:
    if arrays := {job_id.partition("_")[0] for job_id in job_ids}:
        _ask("scancel", *arrays, timeout_s=2)


def largest_array() -> int:
    limits = re.findall(r"(?im)(?:^MaxArraySize\s*= |max_array_tasks=)(\d+)", _ask("scontrol", "show", "config") or "")
    return max(1, min(map(int, limits), default=USUAL_ARRAY_SIZE))


def host_names(host_list: str) -> list[str]:
    if not re.fullmatch(r"\w([\w.,-]|\[[\d,-]+\])*", host_list, re.ASCII):  # scontrol would read a path as a file
        names = []
    elif not (names := (_ask("scontrol", "show", "hostnames", host_list) or "").split()) and node_problems() is None:
        raise UsageError("hosts= needs Slurm, which does not answer here. See `sinfo`, on a machine of the cluster.")
    if not names:
        raise UsageError(f"hosts={host_list} is no list that Slurm can read. Write it as 'node[01-20]' or node1,node2.")
    return list(dict.fromkeys(names))


def node_problems() -> dict[str, str | None] | None:
    """Returns every node: with its state if it is out of service, so that a job would wait for ever, or else None."""
    if (found := _ask("sinfo", "--all", "--Node", "--noheader", "--format=%N %T")) is None:
        return None
    nodes = (line.split()[:2] for line in found.splitlines() if len(line.split()) > 1)
    return {name: state if _OUT_OF_SERVICE.match(state) else None for name, state in nodes}


def _ask(*command: str, timeout_s: float = 30) -> str | None:
    # Variables such as SQUEUE_FORMAT would filter the answer, or change its form.
    env = {name: value for name, value in os.environ.items() if not name.startswith(f"{command[0].upper()}_")}
    try:
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout_s, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
