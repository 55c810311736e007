"""Rebuilds the operators of a trace as blocks of a suite. This needs torch's schemas, and no accelerator."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from runner.backends.torch.operators.binding import Arguments, Operator, bind, mapped
from runner.backends.torch.operators.values import index_bound
from runner.backends.torch.traced_arguments import ARITHMETIC, default_of, named_call, overloads
from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError
from runner.core.operator_call import INTEGER_DTYPES, TASK_DTYPE, Dtype, OperatorCall, TensorSpec, contiguous_strides
from runner.recording.call_tree import CallTree, Share
from runner.recording.events import Signature
from runner.recording.general_forms import NamedCall, general_form
from runner.recording.outermost import Block, CannotRebuild, Operators, main_dtype, outermost
from runner.recording.portable import portable_block

# Like a view, these touch no elements unless they call an operator that does. Their schemas do not say so.
_SELECTS_BY_MASK = re.compile(r"_?index(_put(_impl)?)?_?|masked_select|masked_scatter_?|nonzero")
_LIKE_A_VIEW = re.compile(
    r"(new_)?empty(_like|_strided|_permuted)?|(feature_|alpha_)*dropout_?|_?unsafe_(view|split|chunk)\w*|type_as"
    r"|(as_strided|detach|(un)?squeeze|t|transpose|resize|resize_as|set|requires_grad)_|broadcast_tensors|meshgrid"
    r"|unflatten_dense_tensors|atleast_\dd|item|_local_scalar_dense|is_\w+|result_type|size|stride|numel|record_stream"
    r"|_has_compatible_shallow_copy_type|_fused_sdp_choice|_nnpack_available|_use_cudnn_\w+|cudnn_is_acceptable"
)
_SET_BY_THE_TASK = ("device", "layout", "pin_memory", "non_blocking")


def rebuild(tree: CallTree, portable: bool) -> Operators:
    write = portable_block if portable else partial(_operator_block, model_dtype=main_dtype(tree))

    def block_for(signature: Signature) -> Block:
        try:
            return write(general_form(named_call(signature)))
        except (AttributeError, LookupError, TypeError, ValueError):  # A trace may hold anything.
            raise CannotRebuild("the trace describes its arguments in a way that is not understood") from None

    return outermost(tree, block_for, _is_view)


@cache
def _is_view(name: str) -> bool:
    name = name.removeprefix("aten::")
    return bool(_LIKE_A_VIEW.fullmatch(name)) or any(form.is_view for form in overloads(name))


def _operator_block(named: NamedCall, model_dtype: str) -> Block:
    """Only the model's main dtype is written as `float`, so what it keeps in float32 stays so under another `dtype`."""
    try:
        operator, specs = bind(_shortest_call(named.name, named.arguments), torch.float32)
    except (Skip, UsageError) as error:
        raise CannotRebuild(str(error).partition(". ")[0]) from None
    _require_valid(operator, specs)
    call = _shortest_call(named.name, _with_index_ranges(named.arguments, operator, operator.with_defaults(specs)))
    dtypes = [tensor.dtype for tensor in call.tensors() if tensor.dtype in FLOATS]
    written = _mapped(call, partial(_with_task_dtype, model_dtype))
    keys = {"workload": "operator", "workload.call": str(written)}
    keys["dtype"] = dtypes[0] if dtypes and written == call else model_dtype
    keys |= {} if named.passes == "forward" else {"passes": named.passes}
    # An optimizer's factors change with every step, and its steps must still be merged.
    same_work = _mapped(written, _without_value) if ARITHMETIC.fullmatch(named.name) else written
    caveats = [Share(f"aten::{named.name}", why, 0) for why in dict.fromkeys(named.caveats)]
    if _SELECTS_BY_MASK.fullmatch(named.name) and any(tensor.dtype == "bool" for tensor in call.tensors()):
        why = "its time depends on how much of its mask is true, and in the replay that is half"
        caveats.append(Share(f"aten::{named.name}", why, 0))
    return Block(keys, f"{same_work} {keys['dtype']} {named.passes}", caveats)


def _shortest_call(name: str, given: Arguments) -> OperatorCall:
    """Writes the arguments by position where it can, and leaves out the defaults that come last."""
    given = {key: value for key, value in given.items() if key not in _SET_BY_THE_TASK}
    for parameters in sorted((form._schema.arguments for form in overloads(name)), key=len):
        required = {parameter.name for parameter in parameters if not parameter.has_default_value()}
        if required <= given.keys() <= {parameter.name for parameter in parameters}:
            break
    else:
        raise CannotRebuild("it needs a device or an output among its arguments")
    defaults = {parameter.name: default_of(parameter) for parameter in parameters if parameter.has_default_value()}
    values = defaults | given
    chosen = {key for key, value in values.items() if key not in defaults or value != defaults[key]}
    positional = [parameter.name for parameter in parameters if not parameter.kwarg_only]
    keywords = {key: values[key] for key in chosen - set(positional)}
    while positional and positional[-1] not in chosen:
        positional.pop()
    return OperatorCall(f"aten.{name}", tuple(values[key] for key in positional), keywords)


def _with_index_ranges(given: Arguments, operator: Operator, specs: Arguments) -> Arguments:
    """A table's whole length replaces the range that was seen in live code, which would tell of the user's data."""

    def ranged(name: str, value: Any, position: int = 0) -> Any:
        if isinstance(value, tuple):
            return tuple(ranged(name, item, number) for number, item in enumerate(value))
        is_integer = isinstance(value, TensorSpec) and value.dtype in INTEGER_DTYPES
        return (
            replace(value, below=index_bound(operator, specs, name, position) or value.below) if is_integer else value
        )

    return {name: ranged(name, value) for name, value in given.items()}


def _require_valid(operator: Operator, specs: Arguments) -> None:
    """Runs the call on the meta device, which checks its arguments and computes nothing."""
    device = {"device": "meta"} if "device" in operator.parameters else {}
    try:
        operator.bound({name: mapped(value, _on_meta) for name, value in specs.items()} | device)()
    except Exception as error:
        # The meta device lacks some operators, and cannot run those whose output depends on their inputs' values.
        if not isinstance(error, NotImplementedError) and not re.search(r"meta\b", str(error), re.IGNORECASE):
            first_line = str(error).strip().partition("\n")[0][:160].rstrip(".")
            raise CannotRebuild(f"torch refuses the call as the trace describes it: {first_line}") from None


def _mapped(call: OperatorCall, change: Callable[[Any], Any]) -> OperatorCall:
    keywords = {key: mapped(value, change) for key, value in call.kwargs.items()}
    return OperatorCall(call.name, mapped(call.args, change), keywords)


def _with_task_dtype(dtype: str, value: Any) -> Any:
    if isinstance(value, TensorSpec) and value.dtype == dtype:
        return replace(value, dtype=TASK_DTYPE)
    return Dtype(TASK_DTYPE) if value == Dtype(dtype) else value


def _without_value(value: Any) -> Any:
    return 0.0 if isinstance(value, float) else value


def _on_meta(value: Any) -> Any:
    if isinstance(value, TensorSpec):
        strides = value.strides or contiguous_strides(value.shape)
        return torch.empty_strided(value.shape, strides, dtype=getattr(torch, value.dtype), device="meta")
    return value
