"""A result as the table and the report show it."""

from __future__ import annotations

from dataclasses import dataclass, field

from runner.core.metrics import METRICS, RATES
from runner.core.result import Result
from runner.core.units import duration, figure, interval_width
from runner.render.labels import Fields


def times(ratio: float) -> str:
    return f"{figure(ratio)}×"


@dataclass
class Row:
    result: Result
    fields: Fields
    own: Fields  # those of its fields that vary
    label: str
    ratio: float | None = None  # its time over that of the fastest in its group; None without a rival
    rivalry: int = 0  # the number of that group
    standing: str = ""  # "tie" or "unsure", with the fastest, or for the fastest with another
    notes: list[int] = field(default_factory=list)  # the numbers of those that are about it

    @property
    def metrics(self) -> dict[str, float]:
        return self.result.metrics

    @property
    def timed(self) -> bool:
        return self.result.status == "ok" and self.metrics.get("time_s", 0) > 0

    @property
    def interval_s(self) -> tuple[float, float] | None:
        if self.timed and "time_lo_s" in self.metrics and "time_hi_s" in self.metrics:
            return self.metrics["time_lo_s"], self.metrics["time_hi_s"]
        return None

    def text(self, metric: str) -> str:
        shown = metric in self.metrics and (self.timed or not METRICS[metric].unit)  # counts hold for a wrong result
        return METRICS[metric].text(self.metrics[metric]) if shown else ""

    @property
    def spread(self) -> str:
        return interval_width(self.interval_s[1] / self.metrics["time_s"]) if self.interval_s else ""

    @property
    def rate(self) -> str:
        return next((self.text(name) for name in (self.result.headline, *RATES) if name and self.metrics.get(name)), "")

    @property
    def tip(self) -> str:
        """What hovering its point shows."""
        ends = " to ".join(map(duration, self.interval_s or ()))
        size = "" if "size" in self.own else f" size={self.fields['size']}"
        return f"{self.label}{size}\n{self.text('time_s')}, {f'95%: {ends}' if ends else 'no interval'}\n{self.rate}"

    @property
    def versus(self) -> str:
        return "" if self.ratio is None else f"{times(self.ratio)} {self.standing}".strip()

    @property
    def marks(self) -> str:
        unchecked = self.result.status == "ok" and not self.result.checked
        return " ".join(["MISSED"] * bool(self.result.missed) + ["unchecked"] * unchecked)
