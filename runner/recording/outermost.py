"""Chooses from a `CallTree` the outermost operators that can be replayed, and accounts for all the other time.

If an operator cannot be rebuilt, those nested in it are tried instead. So `einsum`, whose equation is not in a trace,
is recorded as the `bmm` that it calls.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from runner.core.dtypes import FLOATS
from runner.core.grouping import grouped
from runner.recording import reasons
from runner.recording.call_tree import CallTree, Node, Share
from runner.recording.events import TENSOR_TYPES, Signature

_PRODUCT = re.compile(r"aten::(b?mm|addmm|baddbmm|convolution)$")


class CannotRebuild(Exception):
    """The message says why, about the operator as "it"."""


@dataclass(frozen=True)
class Block:
    """One block of a suite."""

    keys: dict[str, Any]  # such as {"workload": "mm", "size": 512}
    identity: str  # blocks for which this is equal do the same work, and are merged
    caveats: list[Share] = field(default_factory=list)  # how it differs from the calls that it stands for
    calls: float = 0
    time_s: float = 0  # of all its calls in one pass


@dataclass(frozen=True)
class Operators:
    """Between them, the two lists have the time of all the operators in one pass."""

    blocks: list[Block]  # longest first
    left_out: list[Share]


def outermost(tree: CallTree, block_for: Callable[[Signature], Block], is_view: Callable[[str], bool]) -> Operators:
    """`block_for` may raise CannotRebuild. `is_view` says that an operator works only through those that it calls."""
    nodes, children = tree.nodes, grouped(range(len(tree.nodes)), lambda number: tree.nodes[number].parent)
    total_s, does_work = _totals(tree, is_view)
    blocks: list[Block] = []
    left_out = list(tree.left_out)

    @cache
    def rebuilt(signature: str) -> Block | str:
        try:
            return block_for(Signature.from_text(signature))
        except CannotRebuild as why:
            return str(why)

    # Each entry is a node, and the outermost operator around it that could not be rebuilt, which is charged its time.
    pending: list[tuple[int, Share | None]] = [(number, None) for number in children.get(None, [])]
    while pending:
        number, failed = pending.pop()
        node, inner, name = nodes[number], children.get(number, []), _name(nodes[number])
        if not total_s[number] or not does_work[number]:
            left_out += [replace(failed, time_s=total_s[number])] if failed else []
            continue
        if name.startswith("aten::"):
            outcome = _why_only_a_wrapper(node, [nodes[child] for child in inner]) or rebuilt(node.signature)
            if isinstance(outcome, Block):
                caveats = [replace(caveat, time_s=total_s[number]) for caveat in outcome.caveats]
                blocks.append(replace(outcome, caveats=caveats, calls=node.calls, time_s=total_s[number]))
                continue
            charged = failed = failed or Share(name, outcome, 0)
        else:
            why = reasons.of_other_operator(name, tree.is_kernel_time)
            charged = Share(name, why, 0) if why else failed  # type: ignore[assignment]
        left_out += [replace(charged, time_s=node.own_s)] if charged else []
        pending += [(child, failed) for child in inner]
    merged = [_merged(same) for same in grouped(blocks, lambda block: block.identity).values()]
    return Operators(sorted(merged, key=lambda block: -block.time_s), added_up(left_out))


def added_up(shares: list[Share]) -> list[Share]:
    """Returns one share for each name and reason that has any time, longest first."""
    groups = grouped(shares, lambda share: (share.name, share.why))
    totals = [Share(name, why, sum(share.time_s for share in group)) for (name, why), group in groups.items()]
    return sorted((share for share in totals if share.time_s), key=lambda share: -share.time_s)


def main_dtype(tree: CallTree) -> str:
    """Returns the dtype that the model's matrix products read most of, or without those, that all its operators do.

    It goes by elements and not by time, so that recording a model twice gives the same calls.
    """
    in_products, in_all = defaultdict[str, float](float), defaultdict[str, float](float)
    for node in tree.nodes:
        signature = Signature.from_text(node.signature)
        for given in signature.inputs:
            if given.dims and (dtype := TENSOR_TYPES.get(given.type) or "") in FLOATS:
                (in_products if _PRODUCT.match(signature.name) else in_all)[dtype] += node.calls * math.prod(given.dims)
    elements = in_products or in_all
    # Under autocast, a product appears once with its wide inputs and again with narrow ones.
    return max(elements, key=lambda dtype: (elements[dtype], -FLOATS[dtype].item_bytes), default="float32")


def _totals(tree: CallTree, is_view: Callable[[str], bool]) -> tuple[list[float], list[bool]]:
    """Returns each node's time with that of its descendants, and whether any of them is more than a view."""
    total_s = [node.own_s for node in tree.nodes]
    does_work = [bool(node.own_s) and (tree.is_kernel_time or _is_work(_name(node), is_view)) for node in tree.nodes]
    for number, node in reversed(list(enumerate(tree.nodes))):
        if node.parent is not None:
            total_s[node.parent] += total_s[number]
            does_work[node.parent] |= does_work[number]
    return total_s, does_work


def _is_work(name: str, is_view: Callable[[str], bool]) -> bool:
    return not is_view(name) if name.startswith("aten::") else reasons.of_other_operator(name, False) is not None


def _why_only_a_wrapper(node: Node, children: list[Node]) -> str | None:
    """Recognises an operator that was carried out with other inputs than those that the trace shows for it."""
    name, outer = _name(node), Signature.from_text(node.signature).inputs
    for child in children:
        if _name(child) == "PythonSubclass":
            return "a subclass of Tensor carried it out. The operators that it called are kept"
        if _name(child) == name and len(inner := Signature.from_text(child.signature).inputs) == len(outer):
            for before, after in zip(outer, inner, strict=True):
                # Autocast converts a tensor, or for an operator such as softmax it sets the dtype argument.
                may_be_cast = before.dims == after.dims != [] or (before.type, after.type) == ("", "Scalar")
                if may_be_cast and before.type != after.type:
                    return "this is the overhead of autocast. Its casts and the operator itself are kept"
    return None


def _name(node: Node) -> str:
    return _name_in(node.signature)


@cache
def _name_in(signature: str) -> str:
    return Signature.from_text(signature).name


def _merged(blocks: list[Block]) -> Block:
    caveats = added_up([caveat for block in blocks for caveat in block.caveats])
    calls, time_s = math.fsum(block.calls for block in blocks), math.fsum(block.time_s for block in blocks)
    return replace(blocks[0], caveats=caveats, calls=calls, time_s=time_s)
