"""The types that a task can compute in."""

from __future__ import annotations

from typing import NamedTuple


class Dtype(NamedTuple):
    item_bytes: int
    epsilon: float
    smallest: float  # normal number: below it nothing is accurate
    aliases: tuple[str, ...]


DTYPES = {
    "float32": Dtype(4, 2.0**-23, 2.0**-126, ("fp32", "f32", "float", "single")),
    "float16": Dtype(2, 2.0**-10, 2.0**-14, ("fp16", "f16", "half")),
    "bfloat16": Dtype(2, 2.0**-7, 2.0**-126, ("bf16",)),
    "float64": Dtype(8, 2.0**-52, 2.0**-1022, ("fp64", "f64", "double")),
}
