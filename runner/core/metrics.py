"""Every metric that a result can have, in the order of the CSV. One that does not apply is left out."""

from __future__ import annotations

from typing import Literal, NamedTuple

from runner.core.units import amount, duration, figure

_FORMATS = {
    "s": duration,
    "B": amount,
    "": "{:,.0f}".format,
    "%": lambda value: "<1%" if value < 1 else f"{value:.0f}%",
}


class Metric(NamedTuple):
    unit: str
    heading: str = ""  # of its own column, where it has one
    shown_in: Literal["table", "report"] = "report"  # the report has all of the table's columns

    def text(self, value: float) -> str:
        return _FORMATS[self.unit](value) if self.unit in _FORMATS else f"{figure(value)} {self.unit}"


METRICS = {
    **dict.fromkeys(("time_s", "time_lo_s", "time_hi_s"), Metric("s")),
    "queue_s": Metric("s", "queued"),
    "device_time_s": Metric("s", "on device"),
    "first_call_s": Metric("s", "first call"),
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
}
RATES = ("gflops", "gbps", "iters_per_s")  # a result's headline is one of these
