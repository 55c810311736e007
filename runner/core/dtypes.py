"""The types that a task can compute in."""

from __future__ import annotations

from typing import NamedTuple


class Dtype(NamedTuple):
    item_bytes: int
    epsilon: float
    smallest: float  # the smallest normal number; below it nothing is accurate
    aliases: tuple[str, ...]
    summed_in: str | None = (
        None  # the type that an 8-bit type is summed in. Only matmuls and the user's code take those
    )


DTYPES = {
    "float32": Dtype(4, 2.0**-23, 2.0**-126, ("fp32", "f32", "float", "single")),
    "float16": Dtype(2, 2.0**-10, 2.0**-14, ("fp16", "f16", "half")),
    "bfloat16": Dtype(2, 2.0**-7, 2.0**-126, ("bf16",)),
    "float64": Dtype(8, 2.0**-52, 2.0**-1022, ("fp64", "f64", "double")),
    "int8": Dtype(1, 0.0, 0.0, ("i8", "s8"), "int32"),
    "float8_e4m3": Dtype(
        1, 2.0**-3, 2.0**-6, ("fp8", "float8", "e4m3", "float8_e4m3fn", "fp8e4m3", "fp8_e4m3"), "float32"
    ),
}
FLOATS = {name: dtype for name, dtype in DTYPES.items() if not dtype.summed_in}  # the ordinary float types


def array_dtype(name: str) -> str:
    """Returns the frameworks' name for the type. What they call float8_e4m3 is another type, which has infinities."""
    return "float8_e4m3fn" if name == "float8_e4m3" else name
