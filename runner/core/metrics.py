"""The metrics that a result can have, in the order of the CSV's columns. A result omits those that do not apply."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from runner.core.percentiles import PERCENTILES
from runner.core.units import byte_size, duration, figure, time_unit


def _giga(unit: str, value: float) -> str:
    return f"{figure(value)} G{unit}" if value < 999.5 else f"{figure(value / 1000)} T{unit}"


_FORMATS: dict[str, Callable[[float], str]] = {
    "s": duration,
    "B": byte_size,
    "": "{:,.0f}".format,
    "%": lambda value: "<1%" if value < 1 else f"{value:.0f}%",
    "±%": "{:+.1f}%".format,
    **{f"G{unit}": partial(_giga, unit) for unit in ("FLOP/s", "B/s")},
}


class Metric(NamedTuple):
    unit: str
    heading: str = ""  # if this is set, the metric gets a column of its own
    shown_in: Literal["table", "report"] = "report"  # a column of the terminal's table is in the report too

    def text(self, value: float) -> str:
        return _FORMATS[self.unit](value) if self.unit in _FORMATS else f"{figure(value)} {self.unit}"


METRICS = {
    **dict.fromkeys(("time_s", "time_lo_s", "time_hi_s"), Metric("s")),
    "queue_s": Metric("s", "queued"),
    "device_time_s": Metric("s", "on device", "table"),
    "first_call_s": Metric("s", "first call", "table"),
    "iters_per_s": Metric("it/s"),
    "flops": Metric(""),
    "bytes": Metric("B"),
    "gflops": Metric("GFLOP/s"),
    "gbps": Metric("GB/s"),
    "counted_flops": Metric(""),
    "counted_bytes": Metric("B"),
    "intensity": Metric("FLOP per byte"),
    "roofline_pct": Metric("%"),
    **dict.fromkeys(("offload_s", "reload_s"), Metric("s")),
    "offload_gbps": Metric("GB/s", "offload"),
    "reload_gbps": Metric("GB/s", "reload"),
    "gbps_per_device": Metric("GB/s", "per device"),
    "copies": Metric("", "copies", "table"),
    "mismatches": Metric("", "mismatches", "table"),
    "rel_error": Metric("of the value"),
    "peak_memory_bytes": Metric("B"),
    **dict.fromkeys(("threads_used", "rounds"), Metric("")),
    "reference_s": Metric("s"),
    "tensor_memory_bytes": Metric("B", "tensors"),
    "kernel_time_s": Metric("s", "kernels ran"),
    "kernels": Metric(""),
    "burst_time_s": Metric("s", "burst"),
    "drift_pct": Metric("±%", "drift", "table"),
    "energy_j": Metric("J", "energy"),
    "power_w": Metric("W", "power", "table"),
    "bus_gbps": Metric("GB/s", "bus", "table"),
    "items_per_s": Metric("items/s"),
    **{name: Metric("s", name.removesuffix("_s"), "table") for name in PERCENTILES},
}
RATES = ("items_per_s", "gflops", "gbps", "iters_per_s")  # a result's headline is one of these


def mark_text(name: str, end: str, mark: float) -> str:
    """Writes a pass mark as it may be typed, such as "expect.p99_s.max=50ms". `end` is "min" or "max"."""
    scale, unit = time_unit(mark) if METRICS[name].unit == "s" and mark > 0 else (1, "")
    return f"expect.{name}.{end}={mark / scale:g}{unit}"


def described(name: str, item_name: str) -> Metric:
    """Returns how a metric is shown, for a task whose items have this name, such as "tokens"."""
    return Metric(f"{item_name}/s") if name == "items_per_s" else METRICS[name]
