"""How long to warm up, and how many blocks of how many iterations to time."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import median
from typing import Protocol

from runner.core.result import Round
from runner.host import machine
from runner.worker.timer import Block

BLOCKS = 10  # a round's time is cut into this many samples
SHORT_BLOCKS = 50  # where there is no queue to drain after each, since most of such short ones escape every interrupt
GROWTH_BYTES = 2**19
GROWTH_PER_S = 2**26  # bytes of new pages that take about 2% of a second
LONG_CALL_S = 0.1  # starting a CPU library is lost in such a call
FALLING = 0.97  # a time below this share of the best so far is still falling
NEW_THREADS_S = 0.12  # for about this long, a new pool of threads is 5 to 15% slower
UNTIMED_FACTOR = 6  # preparing may stretch a round to this multiple of its timed seconds


class Timed(Protocol):
    """A timer, or the ranks of a collective."""

    wait_each: bool

    def block(self, iters: int) -> Block: ...


def warm_up_limit_s(time_s: float) -> float:
    return max(1.0, 20 * time_s)


def block_size(last: Block, target_s: float) -> int:
    """Iterations that fill `target_s`. It grows tenfold at most, since one short block is a poor guide."""
    each_s = max(last.each_s, last.wall_s / last.iters / UNTIMED_FACTOR, 1e-9)
    return max(1, min(math.ceil(target_s / each_s), 10 * last.iters))


def warm_up(
    timer: Timed, time_s: float, first: Block, resident: Callable[[], int] = machine.resident_bytes
) -> list[Block]:
    """Runs blocks after the first call until one of full length is no faster than any before and takes no new memory.

    An allocator may hand out untouched pages for a dozen calls before it reuses any. Those calls are all equally slow.
    """
    blocks, spent_s, target_s = [first], 0.0, time_s / BLOCKS / 2
    while spent_s < warm_up_limit_s(time_s):
        before = resident()
        block = timer.block(block_size(blocks[-1], target_s))
        falling = block.each_s < FALLING * min(each.each_s for each in blocks) or resident() - before > GROWTH_BYTES
        blocks.append(block)
        spent_s += block.wall_s
        if not falling and block_size(block, target_s) <= 2 * block.iters:
            break
    return blocks


class RunIn:
    """Keeps a process's threads at work until they are no longer new."""

    def __init__(self, others_s: Callable[[], float] = machine.other_threads_s) -> None:
        self._others_s, self._spent_s, self._before_s = others_s, 0.0, 0.0

    def watch(self) -> None:
        self._before_s = self._others_s()

    def blocks(self, timer: Timed, time_s: float, warm: list[Block]) -> list[Block]:
        """None if the warm-up since `watch` used no other thread."""
        warm_s = sum(block.wall_s for block in warm[1:])  # the first call may have compiled
        if not warm or self._others_s() - self._before_s < warm_s / 10:
            return []
        return self.after(timer, time_s, warm)

    def after(self, timer: Timed, time_s: float, warm: list[Block]) -> list[Block]:
        blocks = warm[-1:]
        self._spent_s += sum(block.wall_s for block in warm[1:])
        while self._spent_s + warm[-1].each_s / 2 < min(NEW_THREADS_S, 3 * time_s):
            blocks.append(timer.block(block_size(blocks[-1], time_s / 2)))
            self._spent_s += blocks[-1].wall_s
        return blocks[1:]


def is_slow_and_settled(warm: list[Block], time_s: float) -> bool:
    """Whether calls that each outlast a round have stopped getting faster."""
    return len(warm) > 1 and warm[-1].each_s >= max(time_s, FALLING * warm[-2].each_s) and warm[-2].each_s >= time_s


def take_for(
    timer: Timed,
    time_s: float,
    taken: list[Block],
    last: Block | None,
    may_discard: bool,
    queues: bool = True,
    resident: Callable[[], int] = machine.resident_bytes,
) -> tuple[list[Block], list[Block]]:
    """Blocks that fill `time_s` with those already taken, and the early ones that turned out to be warm-up."""
    kept, block_s = list(taken), time_s / block_count(queues)
    discarded: list[Block] = []

    def may_go_on() -> bool:
        return may_discard and sum(block.wall_s for block in discarded) < warm_up_limit_s(time_s)

    while True:
        while not _enough(kept, time_s):
            left_s = time_s - sum(block.timed_s for block in kept)
            target_s = max(min(max(block_s, _filled_s(timer, last) * queues), left_s), block_s / 4)
            # An allocator may hand out new pages long after the warm-up: glibc does for each thread that first asks.
            before = resident() if last and may_go_on() else math.inf
            last = timer.block(block_size(last, target_s) if last else 1)
            grew = before < math.inf and resident() - before > max(GROWTH_BYTES, GROWTH_PER_S * last.timed_s)
            (discarded if grew else kept).append(last)
        if not (may_go_on() and _still_falling(kept)):
            return kept, discarded
        half = len(kept) // 2
        discarded += kept[:half]
        del kept[:half]


def block_count(queues: bool) -> int:
    return BLOCKS if queues else SHORT_BLOCKS


def turn_counts(guide: Block, time_s: float, queues: bool) -> list[int]:
    """The blocks of one turn, a tenth of a round. It goes by the wall clock, since a rival is waiting."""
    turn_s, most = time_s / BLOCKS, block_count(queues) // BLOCKS
    iters = block_size(guide, turn_s / most)
    return [iters] * min(most, math.ceil(turn_s / max(iters * guide.wall_s / guide.iters, 1e-9)))


def take_exactly(timer: Timed, iters: int) -> list[Block]:
    """A batch is cut only where each block keeps ten iterations; with fewer, the waits would weigh on it."""
    count = min(iters, 100) if timer.wait_each else min(iters, BLOCKS, max(1, iters // 10))
    return [timer.block(iters // count + (index < iters % count)) for index in range(count)]


def useful_warm_up(warm: list[Block], timed: list[Block], time_s: float, may_skip: bool = False) -> int | None:
    """For an operation so slow that a round is a few calls: how many calls a later round needs to warm up.

    It `may_skip` them all if it is a built-in task on a CPU, whose first call was shown to be like the others.
    """
    settled_s = median(block.each_s for block in timed)
    if settled_s < time_s / 4:
        return None
    if may_skip and warm and settled_s >= LONG_CALL_S and warm[0].each_s < 1.03 * settled_s:
        return 0
    calls = 0
    for block in warm:
        if block.each_s < 1.15 * settled_s:
            break
        calls += block.iters
    return max(1, calls)


def as_round(blocks: list[Block], warmup: int, readings: dict[str, float]) -> Round:
    return Round(
        samples_s=[block.each_s for block in blocks],
        queue_samples_s=[block.queue_s / block.iters for block in blocks],
        phase_samples_s={name: [each.phases_s[name] / each.iters for each in blocks] for name in blocks[0].phases_s},
        iters=sum(block.iters for block in blocks),
        warmup=warmup,
        readings=readings,
    )


def _filled_s(timer: Timed, last: Block | None) -> float:
    """The device is idle while a batch's first call is queued. In a batch this long, that weighs little."""
    return 0.0 if last is None or timer.wait_each else 20 * last.queue_s / last.iters


def _enough(blocks: list[Block], time_s: float) -> bool:
    if sum(block.timed_s for block in blocks) >= time_s:
        return True
    return len(blocks) >= 3 and sum(block.wall_s for block in blocks) >= UNTIMED_FACTOR * time_s


def _still_falling(blocks: list[Block]) -> bool:
    """Nearly all of the first half is clearly slower than the middle one of the last third."""
    if len(blocks) < 4:
        return False
    times = [block.each_s for block in blocks]
    early = sorted(times[: len(times) // 2])
    return 0.95 * early[len(early) // 10] > median(times[-(len(times) // 3) :])
