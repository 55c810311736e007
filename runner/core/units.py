"""Figures as people read them."""

from __future__ import annotations


def figure(value: float) -> str:
    """Three significant digits, with no exponent in the range that rates and times have."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if abs(value) >= 1e-4 else f"{value:.2g}"


def duration(seconds: float) -> str:
    for scale, unit in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= scale * 0.9995:
            return f"{figure(seconds / scale)} {unit}"
    return f"{figure(seconds * 1e9)} ns"


def clock_time(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def byte_size(size_bytes: float) -> str:
    """Bytes in powers of 1024."""
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size_bytes >= 2**power:
            return f"{size_bytes / 2**power:.4g} {unit}"
    return f"{size_bytes:.0f} B"


def interval_width(factor: float) -> str:
    """Of an interval, by its upper and wider side. It is a factor either way, so "±" stops making sense at 100%."""
    if factor >= 1.995:
        return f"×÷{factor:,.{int(factor < 9.95)}f}"
    return f"±{factor - 1:.{int(factor < 1.0995)}%}"


def counted(count: int, noun: str) -> str:
    """Such as "1 task" and "1,200 tasks"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
