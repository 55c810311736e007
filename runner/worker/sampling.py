"""The one sampling loop. A `Plan` tells it which blocks to time next and when to stop; plans.py has the usual ones.

The loop does not know where the blocks are timed. That may be a timer in this process, or several workers.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from runner.core.percentiles import added
from runner.core.result import Round
from runner.worker.timer import Block, Step

UNTIMED_FACTOR = 6  # untimed preparation may stretch a round to this multiple of its timed seconds


class Plan(ABC):
    blocks: list[Block]  # the blocks that count
    discarded: Sequence[Block] = ()  # blocks that were timed, and then turned out to be part of the warm-up

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def next_step(self) -> Step | None:
        """A plan that is done is still asked while other plans go on. It returns None to sit that turn out."""

    def add(self, blocks: list[Block]) -> None:
        """Receives the blocks of the step that it asked for."""
        self.blocks += blocks


def sample_sides(
    plans: Sequence[Plan], run: Callable[[dict[int, Step]], dict[int, list[Block]]], take_turns: bool = False
) -> None:
    """Runs steps until every plan is done. Each plan is for one side, and sides are numbered as the plans are.

    `run` is given the steps that are to run at the same moment, by side, and returns each side's blocks. A side that
    it leaves out has ended, and is dropped. Sides that take turns run one at a time, in the order A B B A, so that
    a steady drift in the machine's speed weighs the same on all of them.
    """
    sides = list(range(len(plans)))
    while not all(plans[side].is_done() for side in sides):
        for together in [[side] for side in sides] if take_turns else [sides]:
            steps = {side: step for side in together if (step := plans[side].next_step())}
            timed = run(steps)
            for side, blocks in timed.items():
                plans[side].add(blocks)
            sides = [side for side in sides if side in timed or side not in steps]
        sides.reverse()


def sample(plan: Plan, run: Callable[[Step], list[Block]]) -> list[Block]:
    """Runs one plan to its end, and returns its blocks."""
    sample_sides([plan], lambda steps: {0: run(steps[0])})
    return plan.blocks


def block_size(last: Block, target_s: float) -> int:
    """Returns the iterations that fill `target_s`. They grow tenfold at most, since one short block is a poor guide."""
    iteration_s = max(last.iteration_s, last.wall_s / last.iters / UNTIMED_FACTOR, 1e-9)
    return max(1, min(math.ceil(target_s / iteration_s), 10 * last.iters))


def total_iters(blocks: Sequence[Block]) -> int:
    return sum(block.iters for block in blocks)


def as_round(blocks: list[Block], warmup: int, readings: dict[str, float]) -> Round:
    return Round(
        samples_s=[block.iteration_s for block in blocks],
        queue_samples_s=[block.queue_s / block.iters for block in blocks],
        phase_samples_s={name: [block.phases_s[name] / block.iters for block in blocks] for name in blocks[0].phases_s},
        iters=total_iters(blocks),
        warmup=warmup,
        readings=readings,
        calls_s=added(block.calls_s for block in blocks),
    )
