"""Names the largest size that met the pass marks."""

from __future__ import annotations

from collections.abc import Sequence

from runner.analysis.largest_size import SizeSeries, limited_metrics, size_series
from runner.core.metrics import mark_text
from runner.core.result import Result
from runner.render.labels import describe, result_fields, varying
from runner.render.text import first_few

_MAX_LISTED = 4


def largest_size_sentences(results: Sequence[Result]) -> list[str]:
    """Returns a text for each series of sizes. If there are several, each starts with what tells it from the others."""
    if not (all_series := size_series(results)):
        return []
    fields = result_fields([series.results[0] for series in all_series])
    names = [name for name in varying(fields) if name != "size"]
    titles = [describe(row, [name for name in names if name in row]) for row in fields]
    return [f"{title}: {_text(s)}" if title else _text(s) for title, s in zip(titles, all_series, strict=True)]


def _text(series: SizeSeries) -> str:
    expect = series.results[0].expect
    marks = " and ".join(mark_text(name, end, mark) for name in expect for end, mark in expect[name].items())
    if best := series.largest_passing:
        figures = [f"{name} is {best.metric_text(name)}" for name in limited_metrics(best)]
        figures += [f"at {best.metric_text(best.headline)}"] if best.headline else []
        sentences = [f"The largest size that met {marks} is {_sizes([best])} ({', '.join(figures)})."]
    else:
        sentences = [f"No size met {marks}."]
    if series.smaller_failing:
        sentences.append(f"It was not met at the smaller {_sizes(series.smaller_failing)}.")
    if series.unmeasured:
        sentences.append(f"There is no figure for {_sizes(series.unmeasured)}.")
    return " ".join(sentences)


def _sizes(results: list[Result]) -> str:
    return first_few([f"size={fields['size'].replace(' ', '')}" for fields in result_fields(results)], _MAX_LISTED)
