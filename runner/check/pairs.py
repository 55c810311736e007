"""Works out which array of the candidate's output is to agree with which of the reference's."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from runner.check.arrays import Chunked, identical, in_memory
from runner.check.output import Output
from runner.check.reference import Reference
from runner.core.dtypes import FLOATS
from runner.core.errors import Uncheckable, WrongOutput

Pair = tuple[Chunked, Chunked]  # the candidate's array, and the reference's


class Pairs(NamedTuple):
    telling: list[Pair]
    not_compared: list[str]  # names each part that is left out, with the reason


def pair_up(actual: Output, reference: Reference) -> Pairs:
    """Raises WrongOutput if the two outputs do not correspond, and Uncheckable if there is nothing to compare."""
    expected, left_out = reference.output, [*actual.opaque, *reference.output.opaque]
    pairs = [*_results(actual, reference), *zip(actual.gradients, expected.gradients, strict=True)]
    # Two right functions may lay an object out differently, so its arrays are paired only where they correspond.
    for name in dict.fromkeys(array.name for array in (*expected.returned, *actual.returned) if array.is_attribute):
        ours, theirs = actual.named(name), expected.named(name)
        if ours and theirs and _same_shape(ours, theirs):
            pairs.append((ours, theirs))
        else:
            left_out.append(f"{name} (the other side has no such array)")
    if not pairs:
        what = "nothing" if not left_out else "more than arrays and plain values, and nothing"
        raise Uncheckable(f"it returns {what} to check against. Make both functions return their result")
    if not any(array.size for pair in pairs for array in pair):
        raise Uncheckable("its output is empty, which proves nothing")
    telling = [pair for pair in pairs if not _same_shape(*pair) or tells_anything(pair[1], reference)]
    if not telling:
        raise Uncheckable("its output is all NaN or infinite, or has underflowed, which proves nothing")
    left_out += [f"{pair[1].name} (NaN, infinite or underflowed)" for pair in pairs if pair not in telling]
    return Pairs(telling, list(dict.fromkeys(left_out)))


def tells_anything(expected: Chunked, reference: Reference) -> bool:
    """An array says nothing if all of it is NaN or infinite, or has underflowed."""
    if not expected.is_float or not expected.size:
        return True
    largest, smallest = -1.0, FLOATS[reference.dtype_for(expected)].smallest
    for chunk in expected.chunks():
        if (largest := max(largest, np.abs(chunk).max(where=np.isfinite(chunk), initial=-1))) >= smallest:
            return True
    return largest == 0


def _results(actual: Output, reference: Reference) -> list[Pair]:
    """Pairs the arrays that are returned or written. One side may write in place what the other returns."""
    written = list(zip(actual.written, reference.output.written, reference.writable, strict=True))
    changed = [(ours, theirs) for ours, theirs, n in written if not identical([theirs], [reference.inputs[n]])]
    ours, theirs = ([a for a in side.returned if not a.is_attribute] for side in (actual, reference.output))
    problem = f"the output has {len(ours)} arrays, and the reference {len(theirs)}"
    buffers = [array for array, other, _ in written if (array, other) not in changed]
    if not ours and len(buffers) == len(theirs):
        ours = buffers
    elif not theirs or (changed and not ours):
        return changed
    elif len(ours) != len(theirs):
        ours, theirs = _stacked(ours), _stacked(theirs)
    if len(ours) != len(theirs):
        raise WrongOutput(problem)
    return [*changed, *zip(ours, theirs, strict=True)]


def _stacked(arrays: list[Chunked]) -> list[Chunked]:
    """Joins each run of single numbers into one array, so that a short list can be compared with an array."""
    joined: list[Chunked] = []
    for is_number, group in itertools.groupby(arrays, lambda array: not array.shape):
        run = list(group)
        joined += [in_memory(np.array([number.whole() for number in run]))] if is_number and len(run) > 1 else run
    return joined


def _same_shape(first: Chunked, second: Chunked) -> bool:
    return tuple(first.shape) == tuple(second.shape)
