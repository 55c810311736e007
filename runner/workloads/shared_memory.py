"""Makes the source buffer of `workload.route=shm`, in POSIX shared memory that a crash cannot leave behind."""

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
    """Returns a buffer in shared memory that holds the values.

    The segment is unlinked as soon as it is mapped, before it takes any room, so it disappears with the process.
    """
    if not SHM.is_dir():
        raise Skip(f"there is no {SHM} on this system. Use workload.route=h2d.")
    space = os.statvfs(SHM)
    free_bytes = space.f_bavail * space.f_frsize
    too_small = Skip(
        f"needs {byte_size(values.count)} in {SHM}, and {byte_size(free_bytes)} is free. "
        f"Use a smaller size, or a larger {SHM} (docker run --shm-size)."
    )
    if space.f_blocks and values.count > free_bytes:  # A tmpfs with no size limit reports no blocks.
        raise too_small
    path = segment_path(os.getpid())
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        try:
            os.ftruncate(descriptor, values.count)
            buffer = backend.share(path.name, np.frombuffer(mmap.mmap(descriptor, values.count), np.uint8))
        finally:
            path.unlink()
        # The pages are reserved now, because running out of them during a write would be a SIGBUS.
        os.posix_fallocate(descriptor, 0, values.count)
    except OSError as error:
        raise too_small if error.errno == errno.ENOSPC else error from None
    finally:
        os.close(descriptor)
    # The values are written through the framework's own mapping, because a second one would count as more memory.
    values.fill(backend.to_numpy(buffer))
    return buffer
