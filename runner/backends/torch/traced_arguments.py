"""Reads an operator's arguments from a trace, which gives neither their names nor the overload that was called."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import Any

import torch

from runner.backends.torch.operators.binding import overloads_of
from runner.core.errors import Skip, UsageError
from runner.core.operator_call import Dtype, TensorSpec
from runner.recording.events import SCALAR_TYPES, TENSOR_TYPES, Input, Signature
from runner.recording.general_forms import NamedCall
from runner.recording.outermost import CannotRebuild

# These operators take a Python number in place of a tensor, and their time does not depend on its value.
ARITHMETIC = re.compile(r"(_foreach_)?(add|r?sub|mul|div|(true|floor)_divide|addcmul|addcdiv|lerp)_?")
_ANY_NUMBER = {"float64": 2.0, "int64": 2}  # for such a number, which a trace shows as a tensor without a value
_ENUMS: dict[str, list[Any]] = {
    "ScalarType": [name and Dtype(name) for name in SCALAR_TYPES.values()],
    "MemoryFormat": ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"],
    "Layout": ["strided"],
}


class _OtherOverload(Exception):
    """The input is not of the type that this overload takes."""


@cache
def overloads(name: str) -> list[Any]:
    """Returns the overloads of an `aten` operator, or none if this torch lacks it."""
    try:
        return list(overloads_of("aten", name).values()) if name.isidentifier() else []
    except (Skip, UsageError):
        return []


def default_of(parameter: Any) -> Any:
    """Returns a parameter's default as an `OperatorCall` would hold it."""
    value, enum = parameter.default_value, _ENUMS.get(_type_of(parameter))
    if enum and value is not None:
        return enum[value]
    return tuple(value) if isinstance(value, list) else value


def named_call(signature: Signature) -> NamedCall:
    """Finds the overload that takes these inputs. An argument that the output is written to is left out."""
    name, inputs = signature.name.removeprefix("aten::"), signature.inputs
    if not overloads(name):
        raise CannotRebuild(f"torch {torch.__version__} has no such operator. Name another torch in framework.python")
    problems = []
    # A later torch may have added parameters with defaults, so overloads with more parameters are tried too.
    for parameters in sorted((overload._schema.arguments for overload in overloads(name)), key=len):
        added = parameters[len(inputs) :]
        if len(parameters) < len(inputs) or not all(parameter.has_default_value() for parameter in added):
            continue
        call = NamedCall(name, {parameter.name: default_of(parameter) for parameter in added})
        try:
            for parameter, given in zip(parameters, inputs, strict=False):
                value = _argument(call, parameter, given)
                call.arguments.update({} if parameter.is_out else {parameter.name: value})
        except _OtherOverload:
            continue
        except CannotRebuild as problem:
            problems.append(problem)
            continue
        return call
    raise problems[0] if problems else CannotRebuild(f"its arguments fit no overload in torch {torch.__version__}")


def _type_of(parameter: Any) -> str:
    return re.sub(r"^Optional\[(.*)\]$", r"\1", str(parameter.real_type))


def _argument(call: NamedCall, parameter: Any, given: Input) -> Any:
    """Returns the argument's value, and adds a caveat to the call if it had to assume one."""
    kind = _type_of(parameter)
    if not given.type:
        return _unrecorded(call, parameter, kind)
    if kind == "Tensor" and given.type not in ("Scalar", "ScalarList", "TensorList", "String"):
        tensor = _tensor(given.type, given.dims, given.strides, given.value or None)
        is_number = call.arguments.get("self") and not tensor.shape and ARITHMETIC.fullmatch(call.name)
        return _ANY_NUMBER.get(tensor.dtype, tensor) if is_number and parameter.name == "other" else tensor
    if "Tensor]" in kind and given.type == "TensorList":
        return _tensor_list(call, parameter, given)
    if kind == "str" and given.type == "String":
        return given.value
    if re.fullmatch(r"List\[(int|float|bool|number)\]", kind) and given.type == "ScalarList":
        return tuple(_numbers(parameter, given))
    takes_number = kind == "Tensor" and parameter.name == "other" and ARITHMETIC.fullmatch(call.name)
    if given.type == "Scalar" and (takes_number or kind in ("int", "float", "bool", "number", *_ENUMS)):
        return _scalar(kind, _numbers(parameter, given))
    raise _OtherOverload


def _unrecorded(call: NamedCall, parameter: Any, kind: str) -> Any:
    """The profiler writes nothing both for None and for the types that it does not record."""
    is_optional = str(parameter.real_type).startswith("Optional")
    if kind == "str" and parameter.has_default_value() and not _is_composite(call.name):
        default = parameter.default_value
        call.caveats.append(f"the trace lacks its {parameter.name}, which is taken to be {default!r}")
        return default
    if kind == "str" and is_optional and not _is_composite(call.name):
        call.caveats.append(f"the trace lacks its {parameter.name}, which is taken to be None")
        return None
    if kind == "str" or kind.startswith("List[Optional"):
        raise CannotRebuild(f"the trace lacks its {parameter.name}")
    if is_optional or kind == "Device" or (kind == "Tensor" and not parameter.is_out):  # A tensor may be undefined.
        return None
    raise _OtherOverload


def _is_composite(name: str) -> bool:
    """Says whether the operator only calls others, which are then a better record of it than an assumption is."""
    return overloads(name)[0].has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)


def _tensor(kind: str, dims: list[int], strides: list[int] | None, below: int | None = None) -> TensorSpec:
    if not (dtype := TENSOR_TYPES.get(kind)):
        raise CannotRebuild(f"a suite cannot hold a tensor of {kind}")
    if strides is not None and len(strides) != len(dims):
        raise CannotRebuild("a suite cannot hold a tensor without strides, such as a sparse one")
    return TensorSpec(dtype, tuple(dims), tuple(strides) if strides else None, below)


def _tensor_list(call: NamedCall, parameter: Any, given: Input) -> tuple[TensorSpec | None, ...]:
    if not given.dims or not given.value:
        raise CannotRebuild(f"the trace lacks its list `{parameter.name}`, as it does any list of over 30 tensors")
    kinds = given.value
    if isinstance(kinds, str):
        call.caveats.append("the profiler omits the dtype of a list of tensors, so it is inferred from earlier calls")
        kinds = [kinds] * len(given.dims)
    tensors = zip(kinds, given.dims, given.strides or [None] * len(kinds), strict=True)
    return tuple(_tensor(kind, dims, strides) if kind else None for kind, dims, strides in tensors)


def _numbers(parameter: Any, given: Input) -> Any:
    """Reads a number, or a list of them, as C++ wrote it: for example `0.`, `-inf` or `[True, False]`."""
    text = re.sub(r"\.(?!\d)", ".0", given.value.lower()).replace("inf", "Infinity").replace("nan", "NaN")
    try:
        return json.loads(text)
    except ValueError:
        raise CannotRebuild(f"the trace lacks the value of its {parameter.name}") from None


def _scalar(kind: str, number: Any) -> Any:
    if kind in _ENUMS:
        if type(number) is not int:
            raise _OtherOverload
        if not 0 <= number < len(_ENUMS[kind]) or _ENUMS[kind][number] is None:
            raise CannotRebuild(f"a suite cannot hold its {kind}")
        return _ENUMS[kind][number]
    if (kind == "bool" and type(number) is not bool) or (kind == "int" and type(number) is not int):
        raise _OtherOverload
    return number
