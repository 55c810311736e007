"""Finds the overload that a call means, and names the call's arguments as that overload's schema does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch

from runner.core.errors import Skip, UsageError, suggest
from runner.core.operator_call import FORMATS, TASK_DTYPE, Dtype, OperatorCall, TensorSpec

Arguments = dict[str, Any]  # by the names in the schema; a list of tensors is one argument

_MAX_SIGNATURES = 4  # An error lists this many of an operator's overloads.
_LACKING = re.compile(
    r"Could not run '|not implemented for|not compiled with|not supported on|"
    r"doesn't support tensors of type|only supported for half|inputs to be Half|Low precision dtypes|"
    r"FlashAttention only support"
)


@dataclass(frozen=True)
class Operator:
    """One overload, such as `torch.ops.aten.add.Tensor`."""

    overload: Any

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return {parameter.name: parameter for parameter in self.overload._schema.arguments}

    @cached_property
    def name(self) -> str:
        return self.overload.overloadpacket.__name__

    @cached_property
    def family(self) -> str:
        """Is `add` for `add`, `add_` and `_foreach_add_`, which all need the same values."""
        return self.name.removeprefix("_foreach_").strip("_")

    def is_one_of(self, families: str) -> bool:
        """`families` is a regular expression."""
        return re.fullmatch(families, self.family) is not None

    def with_defaults(self, arguments: Arguments) -> Arguments:
        return {name: parameter.default_value for name, parameter in self.parameters.items()} | arguments

    def written(self, arguments: Arguments) -> list[str]:
        """Returns the names of the arguments that the call writes to. A batch norm's schema does not declare them."""
        declared = [name for name, p in self.parameters.items() if p.alias_info and p.alias_info.is_write]
        is_training = arguments.get("training") or arguments.get("use_input_stats")
        running = ["running_mean", "running_var"] if is_training else []
        return [name for name in dict.fromkeys([*declared, *running]) if arguments.get(name) is not None]

    def is_out(self, name: str) -> bool:
        """Says whether the argument only receives a result, as `out=` does."""
        return name in self.parameters and self.parameters[name].is_out

    def bound(self, arguments: Arguments, function: Callable[..., Any] | None = None) -> Callable[[], Any]:
        """Returns the call as a function of nothing. By default no Python code lies between that and torch's C++."""
        args, kwargs = [], dict(arguments)
        for name, parameter in self.parameters.items():
            if parameter.kwarg_only or name not in kwargs:
                break
            args.append(kwargs.pop(name))
        return partial(function or getattr(self.overload, "_op", self.overload), *args, **kwargs)


def bind(call: OperatorCall, dtype: torch.dtype) -> tuple[Operator, Arguments]:
    """Returns the overload and its arguments, in which tensors are still `TensorSpec`s. `dtype` is the task's."""

    def literal(value: Any) -> Any:
        if isinstance(value, Dtype):
            return torch_dtype(value.name, dtype)
        return getattr(torch, value) if isinstance(value, str) and value in FORMATS else value

    args, kwargs = mapped(call.args, literal), {name: mapped(value, literal) for name, value in call.kwargs.items()}
    operator = Operator(_overload(call.name, args, kwargs))
    if torch.Tag.inplace_view in operator.overload.tags:
        raise Skip(f"{call.name} changes a tensor's shape in place, so it cannot be repeated. Use its plain form.")
    return operator, dict(zip(operator.parameters, args, strict=False)) | kwargs


def _overload(name: str, args: list[Any], kwargs: Arguments) -> Any:
    def placeholder(value: Any) -> Any:
        return torch.empty(0, device="meta") if isinstance(value, TensorSpec) else value

    namespace, short_name, *chosen = name.split(".")
    overloads = overloads_of(namespace, short_name)
    if chosen and chosen[0] not in overloads:
        raise Skip(f"torch {torch.__version__} has no {name}. {suggest(chosen[0], overloads)}")
    candidates = [overloads[chosen[0]]] if chosen else list(overloads.values())
    args, kwargs = mapped(args, placeholder), {key: mapped(value, placeholder) for key, value in kwargs.items()}
    # torch.ops lets a number stand for the second tensor of add, mul and a few others. The schema alone does not.
    number_as_tensor = [*args[:1], torch.empty(0, device="meta"), *args[2:]]
    takes_number = len(args) > 1 and torch._C._should_allow_numbers_as_tensors(short_name)
    for given in [number_as_tensor, args] if takes_number and isinstance(args[1], int | float) else [args]:
        for overload in candidates:
            if _fits(overload, given, kwargs):
                return overload
    signatures = [str(overload._schema).partition(" -> ")[0] for overload in candidates[:_MAX_SIGNATURES]]
    raise UsageError(
        f"the arguments do not fit {name} of torch {torch.__version__}. It takes {' or '.join(signatures)}"
    )


def overloads_of(namespace: str, name: str) -> dict[str, Any]:
    """Returns an operator's overloads by name, the default first.

    `torch.ops` also holds TorchScript's built-in functions, which can save files. Having no kernel, they are left out.
    """
    packet = getattr(getattr(torch.ops, namespace), name, None)
    names = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else []
    overloads = {key: getattr(packet, key) for key in sorted(names, key=lambda key: key != "default")}
    overloads = {key: overload for key, overload in overloads.items() if torch._C._dispatch_has_kernel(overload.name())}
    if not overloads:
        prefix = f"{namespace}::"
        known = {
            op.partition(".")[0] for op in torch._C._dispatch_get_all_op_names() if op.startswith(prefix + name[0])
        }
        hint = suggest(name, (op.removeprefix(prefix) for op in known))
        remedy = hint if hint.startswith("Did") else "Check the name, or use another version of torch."
        raise Skip(f"torch {torch.__version__} has no tensor operator {namespace}.{name}. {remedy}")
    if any("file" in parameter.name for op in overloads.values() for parameter in op._schema.arguments):
        raise UsageError(f"{namespace}.{name} takes a file, and a call may not read or write files.")
    return overloads


def _fits(overload: Any, args: list[Any], kwargs: Arguments) -> bool:
    try:
        return torch._C._check_schema_allow_fake_script_object(overload._schema, *args, **kwargs)
    except (RuntimeError, TypeError):
        return False


def torch_dtype(name: str, task_dtype: torch.dtype) -> torch.dtype:
    if (dtype := task_dtype if name == TASK_DTYPE else getattr(torch, name, None)) is None:
        raise Skip(f"torch {torch.__version__} has no {name}. Use a later version.")
    return dtype


def what_is_lacking(error: Exception) -> str | None:
    """Returns the first sentence of an error that only means that the device has no kernel for the call."""
    is_lacking = isinstance(error, NotImplementedError) or _LACKING.search(str(error))
    return re.split(r"\.\s|\n", str(error))[0].rstrip(".") if is_lacking else None


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """Applies the function to a value, or to each item of nested lists."""
    return [mapped(item, function) for item in value] if isinstance(value, list | tuple) else function(value)


def tensors(value: Any) -> Iterator[torch.Tensor]:
    """Yields the tensors in a value, in nested lists, or in all of the arguments."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item)
