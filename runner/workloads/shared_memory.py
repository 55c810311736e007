"""A source buffer in POSIX shared memory that no crash can leave behind."""

from __future__ import annotations

import errno
import mmap
import os
from pathlib import Path

import numpy as np

from runner.backends.base import Array, Backend
from runner.core.errors import Skip
from runner.core.inputs import Values
from runner.core.units import byte_size

SHM = Path("/dev/shm")


def segment_path(pid: int) -> Path:
    return SHM / f"tensorbench-{pid}"


def shared_buffer(backend: Backend, values: Values) -> Array:
    """The segment loses its name as soon as it is mapped, before it takes any room, and so ends with the process."""
    if not SHM.is_dir():
        raise Skip(f"there is no {SHM} on this system. Use workload.route=h2d.")
    space = os.statvfs(SHM)
    too_small = Skip(
        f"needs {byte_size(values.count)} in {SHM}, and {byte_size(space.f_bavail * space.f_frsize)} is free. "
        f"Use a smaller size, or a larger {SHM} (docker run --shm-size)."
    )
    if space.f_blocks and values.count > space.f_bavail * space.f_frsize:
        raise too_small
    path = segment_path(os.getpid())
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        try:
            os.ftruncate(descriptor, values.count)
            buffer = backend.share(path.name, np.frombuffer(mmap.mmap(descriptor, values.count), np.uint8))
        finally:
            path.unlink()
        os.posix_fallocate(descriptor, 0, values.count)  # unreserved, a page that cannot be had is a SIGBUS
    except OSError as error:
        raise too_small if error.errno == errno.ENOSPC else error from None
    finally:
        os.close(descriptor)
    values.fill(backend.to_numpy(buffer))  # through the framework's own mapping: a second would count as more memory
    return buffer
