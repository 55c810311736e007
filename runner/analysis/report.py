"""The HTML report: one file, with no scripts and nothing to fetch."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from importlib import resources

import jinja2
from markupsafe import Markup

from runner.analysis.chart import Chart
from runner.analysis.columns import Column, figure_columns, filled, metric_columns
from runner.analysis.comparison import Comparison
from runner.analysis.labels import assignments, grouped, shared, title, varying
from runner.analysis.notes import notes, status_counts
from runner.analysis.profiles import profiles
from runner.analysis.provenance import provenance, side_by_side
from runner.analysis.ranking import ranked
from runner.analysis.roofline_charts import roofline_charts, under_roof
from runner.analysis.rows import Row
from runner.analysis.shares import shares
from runner.analysis.size_charts import queue_charts, rate_charts
from runner.analysis.timeline_charts import timeline_charts
from runner.analysis.verdict_table import changed_operators, stored_metric, verdict_columns
from runner.analysis.winners import leads
from runner.core.messages import inert
from runner.storage.folder import SweepFolder

_MOST_CHARTS = 12  # of one kind in one section; the tables hold every result regardless


@dataclass(frozen=True)
class Section:
    """One workload."""

    workload: str
    shared: str
    columns: list[str]
    groups: list[list[Row]]
    rates: list[Chart]
    queues: list[Chart]

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group]

    @property
    def figures(self) -> list[Column]:
        time, *others, roof, bound = figure_columns(rows := self.rows)
        mechanism = Column("mechanism", [row.result.mechanism or "" for row in rows])
        return [time, *filled([*others, *metric_columns(rows, "table", "report"), roof, bound, mechanism])]


def render(folders: list[SweepFolder], plot_lone_result: bool = False) -> str:
    """Several sweeps are overlaid.

    A roofline with a single point says no more than that row's figures, and loading Matplotlib for it would slow
    every one-task sweep, so it is drawn only with `plot_lone_result`.
    """
    sweeps = _named(folders)
    results = {name: [replace(result, sweep=name) for result in folder.results()] for name, folder in sweeps.items()}
    every = [result for each in results.values() for result in each]
    groups, judged = ranked(every), Comparison.stored(every)
    rows = [row for group in groups for row in group]
    frameworks = list(grouped(rows, lambda row: row.result.task.framework))
    by_workload = grouped(groups, lambda group: group[0].result.task.workload)
    sections = [_section(workload, own, frameworks) for workload, own in by_workload.items()]
    roofed = [row for row in rows if under_roof(row)]
    rooflines = roofline_charts(roofed, frameworks) if len(roofed) > 1 or plot_lone_result else []
    timelines = timeline_charts(rows)
    kinds = [rooflines, timelines, *(charts for section in sections for charts in (section.rates, section.queues))]
    origins = [provenance(name, folder.manifest, results[name]) for name, folder in sweeps.items()]
    return _template().render(
        sweeps=origins,
        environment=side_by_side(origins),
        status_counts=status_counts(rows),
        notes=notes(rows),
        verdicts=verdict_columns(judged, stored_metric(every)) if judged else [],
        leads=leads(groups),
        sections=sections,
        rooflines=rooflines,
        timelines=timelines,
        shares=shares(every),
        profiles=[*changed_operators(judged), *profiles(every, shown=15)],
        most_charts=_MOST_CHARTS,
        drawings=_drawings([chart for charts in kinds for chart in charts[:_MOST_CHARTS]]),
    )


def _named(folders: list[SweepFolder]) -> dict[str, SweepFolder]:
    """Sweeps from different output folders can have one name; those go by their paths."""
    distinct = {folder.path: folder for folder in folders}.values()
    uses = Counter(folder.name for folder in distinct)
    return {folder.name if uses[folder.name] == 1 else str(folder.path): folder for folder in distinct}


def _section(workload: str, groups: list[list[Row]], frameworks: list[str]) -> Section:
    rows = [row for group in groups for row in group]
    fields = [row.fields for row in rows]
    timed = [row for row in rows if row.timed]
    return Section(
        workload,
        assignments({name: value for name, value in shared(fields).items() if name != "workload"}),
        varying(fields),
        groups,
        rates=rate_charts(timed, frameworks),
        queues=queue_charts(timed, frameworks) if rows[0].result.declared.transfer else [],
    )


def _drawings(charts: list[Chart]) -> dict[Chart, Markup]:
    if not charts:
        return {}
    from runner.analysis.drawing import draw

    return dict(zip(charts, draw(charts), strict=True))


def _template() -> jinja2.Template:
    def finalize(value: object) -> object:
        return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    files = resources.files(__package__)
    environment = jinja2.Environment(
        autoescape=True, finalize=finalize, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["heading"] = title
    style = Markup((files / "report.css").read_text(encoding="utf-8"))
    return environment.from_string((files / "report.html.j2").read_text(encoding="utf-8"), globals={"style": style})
