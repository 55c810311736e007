"""Runs collectives through torch.distributed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from runner.backends.group import Group, Rendezvous
from runner.backends.ops import Array
from runner.core.errors import Skip
from runner.core.task import Task

LIBRARIES = {"cpu": "gloo", "cuda": "nccl", "xpu": "xccl", "npu": "hccl"}  # ROCm's RCCL goes by NCCL's name.
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

# gloo's errors have no class of their own, so these words identify one that means another rank is gone or silent.
LOST_PEER = r"(?i)timed? ?out|closed by peer|reset by peer|connection (refused|was likely closed)|broken pipe|remote"


class TorchGroup(Group):
    """Joins torch's default process group, with the communication library that suits the device."""

    def __init__(self, task: Task, device: Any, rank: int, rendezvous: Rendezvous) -> None:
        self.library, self._device = LIBRARIES.get(task.device_kind, ""), device
        if not (self.library and dist.is_available() and dist.is_backend_available(self.library)):
            raise Skip(f"this torch has no collectives on {task.device_kind}. Use device=cpu, or another build of it.")
        if task.nodes == 1:  # By default each library would listen on an address that the network can reach.
            names = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "HCCL_SOCKET_IFNAME"), LOOPBACK)
            os.environ.update({name: value for name, value in names.items() if name not in task.env})
        timeout = timedelta(seconds=rendezvous.timeout_s)
        # Before torch 2.8, the libuv server cannot be handed a socket that is already listening.
        options = {"wait_for_workers": False, "use_libuv": torch.__version__ >= (2, 8)}
        listener = {} if rendezvous.listener is None else {"master_listen_fd": rendezvous.listener}
        store = dist.TCPStore(rendezvous.host, rendezvous.port, None, rank == 0, timeout, **options, **listener)
        dist.init_process_group(self.library, store=store, rank=rank, world_size=rendezvous.size, timeout=timeout)

    def call(self, op: str, output: Array, source: Array) -> Callable[[], object]:
        if op in ("all_reduce", "broadcast"):
            return partial(dist.all_reduce, output) if op == "all_reduce" else partial(dist.broadcast, output, 0)
        before_2_13 = {"all_gather": "all_gather_into_tensor", "reduce_scatter": "reduce_scatter_tensor"}
        return partial(getattr(dist, f"{op}_single", None) or getattr(dist, before_2_13[op]), output, source)

    def largest(self, values: list[float]) -> list[float]:
        dist.all_reduce(shared := torch.tensor(values, device=self._device), dist.ReduceOp.MAX)
        return shared.tolist()
