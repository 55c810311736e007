"""Says what the events in a trace of torch's profiler mean. Both `profile=true` and `record` read them through this."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
# An event that took time has "ph": "X", a "name", a "pid" and a "tid", and its "ts" and "dur" in microseconds.
Event = dict[str, Any]
Shape = tuple[int, ...]

STEP = "ProfilerStep#"
_DEVICE_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset")
# With record_shapes=True, an operator's "args" hold these four lists, which have an entry for each of its arguments.
TYPES, DIMS, STRIDES, VALUES = "Input type", "Input Dims", "Input Strides", "Concrete Inputs"
# A trace names a tensor's dtype as C++ does. These are in the order of torch's ScalarType, in which the position
# is the number that a trace gives for a dtype that is an argument.
SCALAR_TYPES = {
    "unsigned char": "uint8",
    "signed char": "int8",
    "short int": "int16",
    "int": "int32",
    "long int": "int64",
    "c10::Half": "float16",
    "float": "float32",
    "double": "float64",
    "c10::complex<c10::Half>": None,
    "c10::complex<float>": "complex64",
    "c10::complex<double>": "complex128",
    "bool": "bool",
    "c10::qint8": None,
    "c10::quint8": None,
    "c10::qint32": None,
    "c10::BFloat16": "bfloat16",
    **dict.fromkeys(["c10::quint4x2", "c10::quint2x4", "c10::bits1x8", "c10::bits2x4", "c10::bits4x2"]),
    **dict.fromkeys(["c10::bits8", "c10::bits16"]),
    "c10::Float8_e5m2": "float8_e5m2",
    "c10::Float8_e4m3fn": "float8_e4m3fn",
    "c10::Float8_e5m2fnuz": "float8_e5m2fnuz",
    "c10::Float8_e4m3fnuz": "float8_e4m3fnuz",
}
# The names of the integer types depend on the compiler that built torch.
TENSOR_TYPES = SCALAR_TYPES | {"long": "int64", "long long": "int64", "__int64": "int64", "short": "int16"}
_ENCODER = json.JSONEncoder(default=float, check_circular=False)  # ijson gives a Decimal for each fraction


def is_operator(event: Event) -> bool:
    return event.get("cat") == "cpu_op"


def is_kernel(event: Event) -> bool:
    """Says whether the event is a kernel, a copy or a fill, timed by an accelerator's own clock."""
    return event.get("cat") in _DEVICE_CATEGORIES


def is_launch(event: Event) -> bool:
    """Says whether the event is a call of the accelerator's runtime. A kernel has the `correlation` of its launch."""
    return str(event.get("cat")).endswith(("_runtime", "_driver"))


def is_step(event: Event) -> bool:
    """Says whether the event spans a step of the profiler on the host. The device has another event for each step."""
    return event.get("cat") in ("user_annotation", "cpu_op") and event["name"].startswith(STEP)


def external_id(event: Event) -> int | None:
    """A kernel has the same id as the innermost operator that launched it. Some kernels have no operator."""
    return event.get("args", {}).get("External id")


def input_shapes(operator: Event) -> tuple[Shape, ...]:
    """Returns the shapes of an operator's tensors. Numbers, and tensors that have no axis, are left out."""
    return tuple(_shapes_in(operator.get("args", {}).get(DIMS, [])))


def _shapes_in(arguments: list[Any]) -> Iterator[Shape]:
    for dims in filter(None, arguments):
        if isinstance(dims[0], int):
            yield tuple(dims)
        else:  # This argument is a list of tensors.
            yield from _shapes_in(dims)


def with_parents(spans: Iterable[tuple[T, Hashable, float, float]]) -> Iterator[tuple[T, T | None]]:
    """Yields each item, with the innermost item that it is nested in on the same thread.

    A span is an item, its thread, its start and its length. They must be sorted by start, and then longest first.
    """
    stacks: dict[Hashable, list[tuple[T, float]]] = defaultdict(list)
    for item, thread, start, length in spans:
        stack = stacks[thread]
        # Timestamps are rounded, so an event counts as nested if its middle is inside the other.
        while stack and stack[-1][1] < start + length / 2:
            stack.pop()
        yield item, stack[-1][0] if stack else None
        stack.append((item, start + length))


@dataclass(frozen=True)
class Input:
    """What a trace says about one argument of an operator.

    `type` is a tensor's dtype, "TensorList", "Scalar" or "ScalarList". It is empty for None, and for what the profiler
    does not record, such as text. `value` is a number, or a list of numbers, as text.

    In a trace of live code, backends/torch/live_arguments.py has filled in more: text has the type "String", a list of
    tensors has their types as its value, and a tensor of indices has the number that they are all below. In any other
    trace, the value of a list of tensors is one type, which reader.py has inferred.
    """

    type: str
    dims: list[Any]
    strides: list[Any] | None  # None if the version of torch that wrote the trace records no strides
    value: Any


@dataclass(frozen=True)
class Signature:
    """An operator's name and inputs. A large trace has many, so each is kept as one string until it is needed."""

    name: str
    inputs: list[Input]

    @staticmethod
    def text(name: str, args: dict[str, Any]) -> str:
        return _ENCODER.encode([name, *map(args.get, (TYPES, DIMS, STRIDES, VALUES))])

    @classmethod
    def from_text(cls, text: str) -> Signature:
        name, types, dims, strides, values = json.loads(text)
        count = len(types or ())
        columns = (types or (), dims or (), strides or [None] * count, values or [""] * count)
        return cls(name, [Input(*fields) for fields in zip(*columns, strict=False)])
