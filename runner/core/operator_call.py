"""One call of a torch operator as text, such as `aten.linear(float[8,512], float[512,512], None)`.

`parse` reads the text and evaluates nothing. `str()` writes the one canonical spelling, which goes into a task's id.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from runner.core.dtypes import DTYPES, array_dtype
from runner.core.errors import UsageError

TASK_DTYPE = "float"  # stands for the task's `dtype`
INTEGER_DTYPES = ("int8", "int16", "int32", "int64", "uint8")
_OTHER_DTYPES = ("bool", "complex64", "complex128", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
_DTYPE_NAMES = {
    **{alias: array_dtype(name) for name, dtype in DTYPES.items() for alias in (name, *dtype.aliases)},
    **{name: name for name in (*INTEGER_DTYPES, *_OTHER_DTYPES, TASK_DTYPE)},
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "torch.float": "float32",
}
_CONSTANTS = {"none": None, "null": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}
# torch's layouts and memory formats may be written without quotes. They are kept as strings.
FORMATS = ("strided", "contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
_DEEPEST_LIST = 4


@dataclass(frozen=True)
class Dtype:
    """A dtype that is given as an argument."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class TensorSpec:
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # in elements; None for a contiguous tensor
    below: int | None = None  # an integer tensor's values are from 0 up to this, which is excluded

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        if self.strides is not None:
            strides = tuple(self.strides)
            object.__setattr__(self, "strides", None if _is_contiguous(self.shape, strides) else strides)

    def __str__(self) -> str:
        strides = "" if self.strides is None else f".strides({','.join(map(str, self.strides))})"
        below = "" if self.below is None else f".below({self.below})"
        return f"{self.dtype}[{','.join(map(str, self.shape))}]{strides}{below}"


@dataclass(frozen=True, eq=False)
class OperatorCall:
    """An argument is a TensorSpec, a Dtype, a number, a bool, a string, None, or a list of those, as a tuple."""

    name: str  # `aten.add`, or with its overload `aten.add.Tensor`
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        name = self.name.replace("::", ".").removeprefix("torch.ops.").removesuffix(".default")
        lacks_namespace = re.fullmatch(r"\w+(\.(Tensor|Scalar)\w*)?", name)
        object.__setattr__(self, "name", f"aten.{name}" if lacks_namespace else name)
        object.__setattr__(self, "args", _frozen(self.args))
        object.__setattr__(self, "kwargs", {key: _frozen(value) for key, value in sorted(dict(self.kwargs).items())})

    def __str__(self) -> str:
        arguments = [*map(_text, self.args), *(f"{key}={_text(value)}" for key, value in self.kwargs.items())]
        return f"{self.name}({', '.join(arguments)})"

    # Calls are compared by their text, because 1, 1.0 and True are equal in Python and differ to an operator.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, OperatorCall) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def tensors(self) -> list[TensorSpec]:
        """Returns every tensor of the call, including those in lists."""
        return list(tensors_in((*self.args, *self.kwargs.values())))


def tensors_in(argument: Any) -> Iterator[TensorSpec]:
    if isinstance(argument, TensorSpec):
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from tensors_in(item)


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(length, 1) for length in shape[axis + 1 :]) for axis in range(len(shape)))


def stored_elements(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> int:
    """Returns the length of the memory from a tensor's first element to its last."""
    steps = zip(shape, strides or contiguous_strides(shape), strict=True)
    return 1 + sum((length - 1) * stride for length, stride in steps) if all(shape) else 0


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    # The stride of an axis of length 1 matters only in a batch of images, where torch reads channels_last from it.
    is_images = len(shape) in (4, 5)
    axes = zip(shape, strides, contiguous_strides(shape), strict=True)
    return all(given == plain or (length == 1 and not is_images) for length, given, plain in axes)


def _frozen(argument: Any) -> Any:
    return tuple(map(_frozen, argument)) if isinstance(argument, list | tuple) else argument


def _text(argument: Any) -> str:
    if isinstance(argument, tuple):
        separator = ", " if any(tensors_in(argument)) else ","
        return f"[{separator.join(map(_text, argument))}]"
    return repr(argument) if isinstance(argument, str) else str(argument)


def split_calls(text: str) -> list[str]:
    """Splits a sweep over calls at the commas that lie between them."""
    calls, depth = [""], 0
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "," and depth == 0 and calls[-1].rstrip().endswith(")"):
            calls.append("")
        else:
            calls[-1] += piece
    return [call.strip() for call in calls]


def parse(text: str) -> OperatorCall:
    """Reads a call. Raises a UsageError that names the place at which the text is not one."""
    return _Parser(text).call()


_NAME = re.compile(r"[A-Za-z_]\w*(?:(?:\.|::)[A-Za-z_]\w*)*", re.ASCII)
_KEYWORD = re.compile(r"[A-Za-z_]\w*(?=\s*=)", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,20}(?:_\d{3}){0,6}(?![\w.])", re.ASCII)
_COUNT = re.compile(r"\d{1,18}(?:_\d{3}){0,5}(?![\w.])", re.ASCII)
_FLOAT = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)(?![\w.])", re.ASCII | re.IGNORECASE)
_SPECIAL_FLOAT = re.compile(r"""float\(\s*['"]([-+]?inf|nan)['"]\s*\)""")
_STRING = re.compile(r"""'[ -&(-\[\]-~]*'|"[ !#-\[\]-~]*\"""")  # printable ASCII, with no backslash


class _Parser:
    """Python's own parser does not serve, because `float[]` and `aten::add` are not Python."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text.strip(), 0

    def call(self) -> OperatorCall:
        name = self._match(_NAME) or self._fail("expected an operator's name")
        parts = OperatorCall(name).name.split(".")
        if len(parts) > 3 or parts[0] == "torch":
            self._fail("expected a name from torch.ops, such as aten.add or aten.add.Tensor", at=0)
        args: list[Any] = []
        kwargs: dict[str, Any] = {}

        def argument() -> None:
            start = self.position
            if keyword := self._match(_KEYWORD):
                if keyword in kwargs:
                    self._fail(f"{keyword} is given twice", at=start)
                self._expect("=")
                kwargs[keyword] = self._value()
            elif kwargs:
                self._fail("an argument without a keyword follows one with a keyword")
            else:
                args.append(self._value())

        self._expect("(")
        self._items(argument, ")")
        if self.position < len(self.text):
            self._fail("expected nothing after the closing bracket")
        return OperatorCall(name, tuple(args), kwargs)

    def _value(self, depth: int = 0) -> Any:
        start = self.position
        for opening, closing in ("[]", "()"):
            if self._take(opening):
                if depth == _DEEPEST_LIST:
                    self._fail("the lists are nested too deeply", at=start)
                return tuple(self._items(lambda: self._value(depth + 1), closing))
        if found := self._match(_INTEGER):
            return int(found)
        if found := self._match(_FLOAT):
            return float(found)
        if found := self._match(_SPECIAL_FLOAT):
            return float(_SPECIAL_FLOAT.sub(r"\1", found))
        if found := self._match(_STRING):
            return found[1:-1]
        name = self._match(_NAME) or self._fail("expected a tensor, a number, a list, a quoted string or a dtype")
        word = name.removeprefix("torch.").removeprefix("math.").lower()
        if word in _CONSTANTS:
            return _CONSTANTS[word]
        if word in FORMATS:
            return word
        dtype = _DTYPE_NAMES.get(name) or _DTYPE_NAMES.get(word)
        if dtype is None:
            self._fail(f"{name} is not a dtype such as float, float32, int64 or bool, and text needs quotes", at=start)
        return self._tensor(dtype) if self._take("[") else Dtype(dtype)

    def _tensor(self, dtype: str) -> TensorSpec:
        shape = tuple(self._items(self._count, "]"))
        strides = below = None
        while self._take("."):
            start = self.position
            if strides is None and self._take("strides"):
                self._expect("(")
                strides = tuple(self._items(self._count, ")"))
                if len(strides) != len(shape):
                    self._fail(f"the tensor has {len(shape)} axes, so it needs {len(shape)} strides", at=start)
            elif below is None and self._take("below"):
                self._expect("(")
                below = self._count()
                self._expect(")")
                if dtype not in INTEGER_DTYPES or below < 1:
                    self._fail(".below(N) needs an integer tensor, and an N of at least 1", at=start)
            else:
                self._fail("expected strides(...) or below(N), each at most once")
        return TensorSpec(dtype, shape, strides, below)

    def _count(self) -> int:
        return int(self._match(_COUNT) or self._fail("expected a whole number that is not negative"))

    def _items(self, read_item: Callable[[], Any], closing: str) -> list[Any]:
        items = []
        while not self._take(closing):
            items.append(read_item())
            if not self._take(",") and not self.text.startswith(closing, self.position):
                self._fail(f"expected a comma or '{closing}'")
        return items

    def _match(self, pattern: re.Pattern[str]) -> str | None:
        """Moves past the pattern and the space after it, if the text goes on with that pattern."""
        found = pattern.match(self.text, self.position)
        if found is None:
            return None
        self.position = len(self.text) - len(self.text[found.end() :].lstrip())
        return found.group()

    def _take(self, literal: str) -> bool:
        return self._match(re.compile(re.escape(literal))) is not None

    def _expect(self, literal: str) -> None:
        if not self._take(literal):
            self._fail(f"expected '{literal}'")

    def _fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.position if at is None else at
        rest = self.text[at:]
        place = f"character {at + 1}, {rest[:24]!r}" if rest else "its end"
        raise UsageError(
            f"the call {self.text!r} cannot be read at {place}: {problem}. "
            "A call looks like aten.softmax(float[8,128], -1)."
        )
