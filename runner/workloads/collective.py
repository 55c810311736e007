from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from runner.backends.base import Backend
from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError, WrongOutput
from runner.core.inputs import PERIOD, Values, constant, generator, narrow
from runner.core.operation import Operation
from runner.core.task import Declaration, Task
from runner.workloads.base import BaseWorkload, Context, Footprint

CPU_RANKS = 2
MAX_RANKS = 256  # each takes three of the 1,024 files that a process may usually have open
UNWRITTEN = 0.5  # every right value is a whole number


@dataclass(frozen=True)
class Collective(BaseWorkload):
    """One operation among the ranks of all nodes. The size is the bytes of the whole array, as in nccl-tests."""

    op: Literal["all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all"] = "all_reduce"
    ranks: int | None = None

    size_unit = "bytes"
    transfer = True
    headline = "gbps"

    @classmethod
    def is_complete(cls, options: dict[str, Any]) -> bool:
        return False  # it is for torch alone, and glob() would open a port that nobody asked for

    def validate(self, n: int) -> None:
        self.require_at_least(1, "ranks")
        if (self.ranks or 0) > MAX_RANKS:
            raise UsageError(f"needs workload.ranks to be at most {MAX_RANKS}, got {self.ranks}.")

    def declaration(self) -> Declaration:
        return replace(super().declaration(), processes=self.ranks or 1, counts_devices=self.ranks is None)

    def for_devices(self, index: int, count: int | None) -> list[tuple[int, dict[str, Any]]]:
        return [(index, {"ranks": CPU_RANKS if count is None else max(1, count - index)})]

    def require_support(self, task: Task) -> None:
        super().require_support(task)
        if task.dtype not in FLOATS:
            raise Skip(f"a collective sums in {', '.join(FLOATS)}. Use one of those.")
        if (world := task.nodes * (self.ranks or 1)) < 2:
            raise Skip("a collective needs two ranks. Use several devices or nodes, or device=cpu workload.ranks=2.")
        if task.size < world * task.item_bytes:
            raise Skip(f"{world} ranks need an element each. Use a size of at least {world * task.item_bytes}.")

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        here = self.ranks or 1
        return Footprint(
            device_bytes=(3 * here if backend.on_cpu else 2) * task.size, staging_bytes=2 * here * task.size
        )

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        assert context.rendezvous
        rank, world, op = context.rank, context.rendezvous.size, self.op
        group = backend.group(rank, context.rendezvous)
        in_place, part = op in ("all_reduce", "broadcast"), task.size // task.item_bytes // world
        whole = task.size // task.item_bytes if in_place else part * world  # as nccl-tests does, it rounds down

        given = Values(
            narrow(_tile(task, rank, world), task.dtype), (part if op == "all_gather" else whole,), task.dtype
        )
        source, length = backend.array(given), part if op == "reduce_scatter" else whole
        output = backend.array(constant(UNWRITTEN, (length,), task.dtype))
        run = group.call(op, output, source)

        def align() -> None:
            output[:] = source if op == "all_reduce" or (op == "broadcast" and rank == 0) else UNWRITTEN
            backend.wait()
            group.largest([0.0])

        def check(_: Any) -> None:
            if op == "all_reduce":  # a sum in place grows with each iteration, so one more is made from the start
                align()
                run()
                backend.wait()
            _compare(backend.to_numpy(output), self._expected(task, rank, world, part))

        operation = Operation(run, backend.wait, check, align=align, slowest=group.largest, has_device_time=False)
        operation.flops, operation.bytes, operation.over_link = 0, whole * task.item_bytes, True
        operation.bus_bytes = operation.bytes * {"all_reduce": 2 - 2 / world, "broadcast": 1}.get(op, 1 - 1 / world)
        operation.mechanism = f"{group.library}, {world} ranks" + f" on {task.nodes} nodes" * (task.nodes > 1)
        return operation

    def _expected(self, task: Task, rank: int, world: int, part: int) -> list[np.ndarray]:
        """The output in equal pieces, each of which repeats its tile."""
        senders = range(1 if self.op == "broadcast" else world)
        offset = rank * part if self.op in ("reduce_scatter", "all_to_all") else 0
        tiles = (np.roll(_tile(task, sender, world), -offset) for sender in senders)
        return [np.asarray(sum(tiles))] if "reduce" in self.op else list(tiles)


def _tile(task: Task, rank: int, world: int) -> np.ndarray:
    """Whole numbers so small that their sum is exact, in any order."""
    most = max(1, min(1000, int(1 / FLOATS[task.dtype].epsilon) // world))
    return generator(task.seed, f"rank {rank}").integers(-most, most + 1, PERIOD).astype(np.float32)


def _compare(output: np.ndarray, tiles: list[np.ndarray]) -> None:
    count, first = 0, None
    for number, (piece, tile) in enumerate(zip(output.reshape(len(tiles), -1), tiles, strict=True)):
        wrong = piece != np.resize(tile, piece.size)
        if first is None and wrong.any():
            first = number * piece.size + int(wrong.argmax())
        count += int(wrong.sum())
    if count:
        raise WrongOutput(f"{count:,} of its {output.size:,} values are wrong, from element {first:,}")
