from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

from runner.backends.base import Array, Backend, Place
from runner.check.compare import check_bytes
from runner.core.errors import Skip
from runner.core.inputs import BLANK, blank, random_bytes
from runner.core.operation import Operation
from runner.core.task import Declaration, Task
from runner.workloads.base import BaseWorkload, Context, Footprint, option
from runner.workloads.shared_memory import shared_buffer

CPU_FANOUT = 2  # what "all" devices means on a CPU


@dataclass(frozen=True)
class Leg:
    source: Place
    destination: Place

    @property
    def device(self) -> int:
        """The one whose queue carries the copy."""
        return (self.source if self.destination.is_host else self.destination).index or 0


@dataclass(frozen=True)
class Copy(BaseWorkload):
    """One copy of n bytes along a route. A route of several legs queues them all before it waits for any."""

    route: Literal["h2d", "d2h", "d2d", "shm", "p2p", "bidir", "fanout"] = "h2d"
    source: Literal["reuse", "new"] = option("reuse", setting=True)
    out: Literal["reuse", "new"] = option("reuse", setting=True)
    pinned: bool | None = option(True, setting=True)
    devices: int | Literal["all"] | None = "all"
    peer: int | Literal["all"] | None = option(None, setting=True)
    sender: int | None = option(None, setting=True, added=True)  # on a CPU, whose devices `device=` cannot name

    size_unit = "bytes"
    transfer = True
    headline = "gbps"
    implies: ClassVar = {("peer", "all"): {"route": "p2p"}}

    def validate(self, n: int) -> None:
        self.require_at_least(1, "devices")
        self.require_at_least(0, "peer", "sender")
        if self._is_every_pair:
            self.require_at_least(2, "devices")

    def resolved(self, n: int) -> Copy:
        """An option that the route does not have becomes None."""
        return replace(
            self,
            pinned=None if self.route in ("d2d", "p2p", "shm") else self.pinned is not False,
            devices=(self.devices or "all") if self.route == "fanout" or self._is_every_pair else None,
            peer=self.peer if self.route == "p2p" else None,
            sender=(self.sender or None) if self.route == "p2p" else None,
        )

    def declaration(self) -> Declaration:
        return replace(super().declaration(), counts_devices=self._is_every_pair)

    def for_devices(self, index: int, count: int | None) -> list[tuple[int, dict[str, Any]]]:
        among = self.devices if isinstance(self.devices, int) else CPU_FANOUT if count is None else count
        pairs = itertools.permutations(range(among), 2) if among > 1 else [(0, 1)]
        return [
            (0 if count is None else a, {"peer": b, "devices": None, "sender": (a or None) if count is None else None})
            for a, b in pairs
        ]

    @property
    def _is_every_pair(self) -> bool:
        return (self.route, self.peer) == ("p2p", "all")

    def must_wait_each(self) -> bool:
        return "new" in (self.source, self.out)

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        legs = self._legs(backend)
        places = [*{leg.source for leg in legs}, *(leg.destination for leg in legs)]
        on_host = sum(place.is_host for place in places)
        on_device = len(places) - on_host if backend.on_cpu else max(places.count(backend.place), 1)
        return Footprint(on_host * task.size, on_device * task.size, staging_bytes=task.size)

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        legs, n = self._legs(backend), task.size
        contents = {leg.source: random_bytes(f"source {leg.source.index}", n, task.seed) for leg in legs}
        sources: dict[Place, Array] = {}
        copies: list[Array] = [None] * len(legs)

        def make_sources() -> None:
            sources.clear()
            for place, values in contents.items():
                sources[place] = shared_buffer(backend, values) if self.route == "shm" else backend.array(values, place)
            backend.wait()

        def prepare() -> None:
            if self.out == "new":  # freeing the last copy is no part of the next
                copies[:] = [None] * len(legs)
            if self.source == "new":
                make_sources()

        def copy(number: int, leg: Leg) -> None:
            if self.out == "new":
                copies[number] = backend.copy_to(leg.destination, sources[leg.source])
            else:
                backend.copy(copies[number], sources[leg.source])

        def check(output: Any) -> None:
            for number, leg in enumerate(legs):
                check_bytes(backend.to_numpy(copies[number]), contents[leg.source], "the copy")

        def reset_output() -> None:
            # Only on a CPU can a buffer be written in place, but a framework that skips a repeat would do so there too.
            for buffer in copies if backend.on_cpu else ():
                if buffer is not None:
                    backend.to_numpy(buffer)[[0, -1]] = BLANK

        def recheck(output: Any) -> None:
            check(output)
            reset_output()

        if self.out == "reuse":
            copies[:] = [backend.array(blank(n), leg.destination) for leg in legs]
        make_sources()
        steps = [partial(copy, number, leg) for number, leg in enumerate(legs)]
        operation = Operation(
            steps[0],
            backend.wait,
            check,
            recheck,
            reset_output=reset_output,
            prepare=prepare if self.must_wait_each() else None,
        )
        operation.flops, operation.bytes = 0, n * len(legs)
        operation.launches = len(legs)
        operation.devices = len(legs) if self.route == "fanout" else None
        operation.over_link = not backend.on_cpu and self.route != "d2d"
        operation.mechanism = f"{backend.copy_call(self.out == 'new')}, {self._memory(backend)}"
        if self.route in ("bidir", "fanout"):
            streams = [backend.stream(leg.device) for leg in legs]
            operation.run = partial(
                _each, [partial(stream.submit, step) for stream, step in zip(streams, steps, strict=True)]
            )
            operation.wait = partial(_each, [stream.wait for stream in streams])
            operation.mechanism += f", on {streams[0].kind}"
        elif self.route == "p2p":
            operation.wait = partial(_each, [partial(backend.wait, end.index) for end in vars(legs[0]).values()])
        return operation

    def _legs(self, backend: Backend) -> list[Leg]:
        host, device = Place(pinned=bool(self.pinned) and backend.can_pin), backend.place
        if self.route == "fanout":
            return [Leg(host, Place(index)) for index in self._targets(backend)]
        if self.route == "p2p":
            return [Leg(Place(self.sender or backend.index), Place(self._peer(backend)))]
        up, down = Leg(host, device), Leg(device, host)
        routes = {
            "h2d": [up],
            "d2h": [down],
            "bidir": [up, down],
            "d2d": [Leg(device, device)],
            "shm": [Leg(Place(), device)],
        }
        return routes[self.route]

    def _targets(self, backend: Backend) -> list[int]:
        if backend.on_cpu:
            return list(range(self.devices if isinstance(self.devices, int) else CPU_FANOUT))
        count = backend.count_devices(backend.kind)
        wanted = self.devices if isinstance(self.devices, int) else count
        if wanted > count:
            raise Skip(
                f"asks for {wanted} {backend.kind} devices, and there are {count}. Use workload.devices={count}."
            )
        return [(backend.index + step) % count for step in range(wanted)]

    def _peer(self, backend: Backend) -> int:
        assert self.peer != "all"
        if backend.on_cpu:
            return 1 if self.peer is None else self.peer
        if self.sender:
            raise Skip(f"workload.sender is for a CPU. Use device={backend.kind}:{self.sender}.")
        count = backend.count_devices(backend.kind)
        peer = (backend.index + 1) % count if self.peer is None else self.peer
        if peer >= count or peer == backend.index:
            remedy = "Use workload.route=d2d." if count == 1 else f"Use another workload.peer below {count}."
            raise Skip(f"{backend.task.device} has no peer {peer} among {count} {backend.kind} devices. {remedy}")
        return peer

    def _memory(self, backend: Backend) -> str:
        if self.route == "shm":
            return "from POSIX shared memory"
        if backend.on_cpu:
            return "between distinct buffers in pageable host memory"
        if self.route in ("d2d", "p2p"):
            return "device memory"
        if self.pinned and not backend.can_pin:
            return f"pageable host memory ({backend.name} offers no pinned memory on {backend.kind})"
        return "pinned host memory" if self.pinned else "pageable host memory"


def _each(calls: list[Any]) -> None:
    for call in calls:
        call()
