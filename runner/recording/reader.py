"""Reads a trace's events into a `CallTree`, in one pass over the file.

The events may come in any order, so they are nested only after the last one has been read. Until then each is kept as
a few numbers in arrays, which takes about a tenth of the file's size.
"""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from statistics import mean, median
from typing import Any

import numpy as np

from runner.core.errors import UsageError
from runner.recording import events, reasons
from runner.recording.call_tree import CallTree, Node, Share
from runner.recording.events import DIMS, TYPES, VALUES, Event, Signature
from runner.recording.trace_file import HOW_TO_TRACE, TraceFile

# These stand in place of a signature's number, for a span on the host that is not an operator.
LAUNCH, GRAPH_LAUNCH = -1, -2
# These stand in place of a node's number, for a span that has no node.
NO_OPERATOR, OUTSIDE_STEPS = -1, -2
MISSING = -1  # an id that an event lacks, or a position that was not found


def read_call_tree(file: TraceFile) -> CallTree:
    """Raises a UsageError, which says how to take a usable trace, if this is not one."""
    spans = _Spans()
    for number, event in enumerate(file.events(), 1):
        try:
            spans.add(event)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            problem = f"event {number:,} of {file.name} is not as torch.profiler writes it."
            raise UsageError(f"{problem} {HOW_TO_TRACE}") from None
    if unusable := spans.why_unusable():
        raise UsageError(f"{file.name} {unusable}. {HOW_TO_TRACE}")
    tree = _TreeBuilder(spans).tree()
    if tree.is_kernel_time:
        names = file.device_names()  # on ROCm, a kernel's index counts the CPUs too, so it may not be among these
        tree.device = names.get(spans.device_index) or " or ".join(filter(None, dict.fromkeys(names.values())))
    return tree


class _Spans:
    """Collects the steps, the operators and launches on the host, and the kernels. Times are in microseconds."""

    def __init__(self) -> None:
        self.steps: list[tuple[float, float]] = []  # the start and the end of each
        self.starts, self.lengths, self.threads = array("d"), array("d"), array("i")
        self.kinds = array("i")  # the number of an operator's signature, LAUNCH or GRAPH_LAUNCH
        self.ids = array("q")  # an operator's external id, or a launch's correlation
        self.signatures: dict[str, int] = {}
        self.kernel_lengths, self.kernel_names = array("d"), array("i")
        self.kernel_correlations, self.kernel_external_ids = array("q"), array("q")
        self.names_of_kernels: dict[str, int] = {}
        self.device_index = 0
        self._thread_numbers: dict[tuple[Any, Any], int] = {}
        self._has_operators = self._has_shapes = False
        self._list_types = _ListTypes()

    def add(self, event: Event) -> None:
        if not event or event.get("ph") != "X":
            return
        args = event.get("args", {})
        if events.is_step(event):
            self.steps.append((float(event["ts"]), float(event["ts"]) + float(event["dur"])))
        elif events.is_operator(event):
            self._add_operator(event, args)
        elif events.is_launch(event):
            kind = GRAPH_LAUNCH if "GraphLaunch" in event["name"] else LAUNCH
            middle = float(event["ts"]) + float(event["dur"]) / 2  # as an instant, it cannot enclose an operator
            self._add_span(event, middle, 0, kind, args.get("correlation"))
        elif events.is_kernel(event):
            self.kernel_lengths.append(_length(event))
            self.kernel_names.append(self.names_of_kernels.setdefault(str(event["name"]), len(self.names_of_kernels)))
            self.kernel_correlations.append(args.get("correlation") or MISSING)
            self.kernel_external_ids.append(events.external_id(event) or MISSING)
            self.device_index = int(args.get("device", 0))

    def why_unusable(self) -> str | None:
        if self._has_operators:
            return None if self._has_shapes else "has no shapes, so its operators cannot be rebuilt"
        if self.kernel_lengths:
            return "has only kernels, and none of the operators that launched them, which need ProfilerActivity.CPU"
        return "has none of torch's operators"

    def _add_operator(self, event: Event, args: dict[str, Any]) -> None:
        if is_aten := event["name"].startswith("aten::"):
            self._has_operators, self._has_shapes = True, self._has_shapes or DIMS in args
            self._list_types.fill_in(args)
        signature = Signature.text(event["name"], args if is_aten else {})
        kind = self.signatures.setdefault(signature, len(self.signatures))
        self._add_span(event, float(event["ts"]), _length(event), kind, events.external_id(event))

    def _add_span(self, event: Event, start: float, length: float, kind: int, identifier: int | None) -> None:
        self.starts.append(start)
        self.lengths.append(length)
        self.threads.append(self._thread_numbers.setdefault((event["pid"], event["tid"]), len(self._thread_numbers)))
        self.kinds.append(kind)
        self.ids.append(identifier or MISSING)


class _ListTypes:
    """Infers the dtype of a list of tensors, which a trace lacks, from the operators that came before.

    It takes that of the latest tensor with as many elements as one in the list, or else that of the latest float one.
    """

    def __init__(self) -> None:
        self._by_count: dict[int, str] = {}
        self._latest_float = "float"

    def fill_in(self, args: dict[str, Any]) -> None:
        inputs = list(enumerate(zip(args.get(TYPES, ()), args.get(DIMS, ()), strict=False)))
        for position, (kind, dims) in reversed(inputs):  # the first input is noted last, since `copy_` writes to it
            if kind == "TensorList" and VALUES in args and not args[VALUES][position]:
                counts = sorted((math.prod(shape) for shape in dims), reverse=True)
                args[VALUES][position] = next(filter(None, map(self._by_count.get, counts)), self._latest_float)
            elif dims and (dtype := events.TENSOR_TYPES.get(kind)):
                self._by_count[math.prod(dims)] = kind
                self._latest_float = kind if "float" in dtype else self._latest_float


class _TreeBuilder:
    def __init__(self, spans: _Spans) -> None:
        self._spans, self._is_kernel_time = spans, bool(spans.kernel_lengths)
        self._starts, self._kinds = np.asarray(spans.starts), np.asarray(spans.kinds)
        self._nodes: list[Node] = []
        self._node_of = array("i", [NO_OPERATOR]) * len(spans.kinds)  # for a launch, that of the operator around it

    def tree(self) -> CallTree:
        steps = self._whole_steps()
        self._nest(steps)
        left_out = self._add_kernels() if self._is_kernel_time else {}
        passes = len(steps) or 1
        for node in self._nodes:
            node.calls, node.own_s = node.calls / passes, max(node.own_s, 0) / passes
        shares = [Share(name, why, time_s / passes) for (name, why), time_s in left_out.items()]
        pass_s = mean(end - start for start, end in steps) / 1e6 if steps else None
        return CallTree(self._nodes, shares, self._is_kernel_time, len(steps), pass_s)

    def _whole_steps(self) -> list[tuple[float, float]]:
        """Leaves out steps with hardly any operators. The profiler opens one after the loop's last `step()`."""
        starts = np.sort(self._starts[self._kinds >= 0])
        counts = {step: int(np.ptp(np.searchsorted(starts, step))) for step in sorted(self._spans.steps)}
        usual = median(filter(None, counts.values())) if any(counts.values()) else math.inf
        return [step for step, count in counts.items() if count >= usual / 10]

    def _nest(self, steps: list[tuple[float, float]]) -> None:
        """Gives each operator its node. Steps apply to every thread, since the backward pass may have its own."""
        spans, nodes, node_of = self._spans, self._nodes, self._node_of
        edges = np.maximum.accumulate(np.ravel(steps or [(-math.inf, math.inf)]))
        is_in_step = np.searchsorted(edges, self._starts, side="right") % 2 == 1
        signatures, node_numbers = list(spans.signatures), dict[tuple[int, int], int]()
        order = map(int, np.lexsort((-np.asarray(spans.lengths), self._starts)))
        in_order = ((span, spans.threads[span], spans.starts[span], spans.lengths[span]) for span in order)
        for span, enclosing in events.with_parents(in_order):
            parent = NO_OPERATOR if enclosing is None else node_of[enclosing]
            if enclosing is None and not is_in_step[span]:
                parent = OUTSIDE_STEPS
            if (kind := spans.kinds[span]) < 0 or parent == OUTSIDE_STEPS:
                node_of[span] = parent
                continue
            node_of[span] = number = node_numbers.setdefault((parent, kind), len(nodes))
            if number == len(nodes):
                nodes.append(Node(None if parent == NO_OPERATOR else parent, signatures[kind]))
            nodes[number].calls += 1
            if not self._is_kernel_time:
                nodes[number].own_s += spans.lengths[span] / 1e6
                if parent != NO_OPERATOR:
                    nodes[parent].own_s -= spans.lengths[span] / 1e6

    def _add_kernels(self) -> dict[tuple[str, str], float]:
        """Adds each kernel's time to the operator that launched it. Returns the others' time, by name and reason."""
        spans, left_out = self._spans, defaultdict[tuple[str, str], float](float)
        launches = self._find(spans.kernel_correlations, among=self._kinds < 0)
        operators = self._find(spans.kernel_external_ids, among=self._kinds >= 0)
        reason_of = [reasons.of_kernel(name) for name in spans.names_of_kernels]
        for length, name, launch, operator in zip(
            spans.kernel_lengths, spans.kernel_names, launches, operators, strict=True
        ):
            # The launch is looked at first, because some versions of torch give a kernel an external id of its own.
            node = NO_OPERATOR if launch == MISSING else self._node_of[launch]
            if node == NO_OPERATOR and operator != MISSING:
                node = self._node_of[operator]
            if node == OUTSIDE_STEPS:
                continue
            if launch != MISSING and spans.kinds[launch] == GRAPH_LAUNCH:
                left_out["CUDA graph", reasons.GRAPH] += length / 1e6
            elif reason_of[name] or node == NO_OPERATOR:
                left_out[reason_of[name] or ("kernels without an operator", reasons.NO_OPERATOR)] += length / 1e6
            else:
                self._nodes[node].own_s += length / 1e6
        return left_out

    def _find(self, wanted_ids: array[int], among: np.ndarray) -> np.ndarray:
        """Returns the position of the span that has each id, or MISSING. A dict would take ten times the memory."""
        ids, wanted = np.asarray(self._spans.ids), np.asarray(wanted_ids)
        positions = np.flatnonzero(among & (ids != MISSING))
        if not len(positions):
            return np.full(len(wanted), MISSING)
        positions = positions[np.argsort(ids[positions])]
        found = positions[np.searchsorted(ids[positions], wanted).clip(max=len(positions) - 1)]
        return np.where(ids[found] == wanted, found, MISSING)


def _length(event: Event) -> float:
    return max(float(event["dur"]), 0)  # an event that had not ended when the profiler stopped may have -1
