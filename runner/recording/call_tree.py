"""The operators of one pass, merged into a tree as a flame graph merges stacks."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(slots=True)
class Node:
    """All the calls of one operator with the same inputs, that were made from the same node."""

    parent: int | None  # its position in `CallTree.nodes`, which is before this node's own
    signature: str  # see `events.Signature`
    calls: float = 0
    own_s: float = 0  # of all its calls, without the operators nested in them


@dataclass(frozen=True)
class Share:
    """Some of a pass's time, and why it is left out of the suite or is replayed inexactly."""

    name: str
    why: str
    time_s: float


@dataclass
class CallTree:
    """Counts and times are those of one pass."""

    nodes: list[Node]
    left_out: list[Share] = field(default_factory=list)  # the kernels that belong to no node
    is_kernel_time: bool = False  # the times are those of an accelerator's kernels, and otherwise the host's
    steps: int = 0  # how many steps of the profiler were averaged; 0 if the trace marks none
    pass_s: float | None = None
    device: str = ""
