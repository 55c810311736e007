"""The HTML report: one file, with nothing to fetch."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import resources

import jinja2
from markupsafe import Markup

from runner.analysis.comparison import Comparison
from runner.analysis.history import described, history, overview
from runner.analysis.peers import peer_matrices
from runner.analysis.profiles import profiles
from runner.analysis.provenance import provenance, side_by_side
from runner.analysis.ranking import ranked
from runner.analysis.shares import shares
from runner.analysis.soundness import soundness
from runner.analysis.winners import leads
from runner.core.grouping import grouped
from runner.core.messages import printable
from runner.render.columns import Column, figure_columns, filled, metric_columns
from runner.render.findings import slow_ones
from runner.render.html.chart import Chart
from runner.render.html.history_charts import history_charts
from runner.render.html.plotting import figure, library
from runner.render.html.roofline_charts import roofline_charts, under_roof
from runner.render.html.size_charts import queue_charts, rate_charts
from runner.render.html.timeline_charts import timeline_charts
from runner.render.labels import assignments, shared, title, varying
from runner.render.notes import notes, numbered, status_counts
from runner.render.rows import Row
from runner.render.verdict_table import changed_operators, stored_metric, verdict_columns
from runner.storage.folder import SweepFolder
from runner.storage.several import named, results_of

_MOST_CHARTS = 12  # of one kind in one section; the tables hold every result regardless
_MOST_SWEEPS = 7  # that are overlaid; the history and the tables have them all
_FIRST_ROWS = 200  # of a table, until the rest are asked for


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

    A roofline with a single point says no more than that row's figures, and would add Plotly's 2 MB to every one-task
    sweep, so it is drawn only with `plot_lone_result`.
    """
    sweeps = named(folders)
    every = results_of(sweeps)
    by_sweep, latest = grouped(every, lambda each: each.sweep), list(sweeps)[-_MOST_SWEEPS:]
    groups, judged = ranked(every), Comparison.stored(every)
    rows = [row for group in groups for row in group]
    drawn = [row for row in rows if row.timed and row.result.sweep in latest]
    frameworks = list(grouped(rows, lambda row: row.result.task.framework))
    by_workload = grouped(groups, lambda group: group[0].result.task.workload)
    sections = [_section(workload, own, latest, frameworks) for workload, own in by_workload.items()]
    roofed = [row for row in drawn if under_roof(row)]
    rooflines = roofline_charts(roofed, frameworks) if len(roofed) > 1 or plot_lone_result else []
    series = [each for each in history(sweeps, every) if len(each.points) > 1] if len(sweeps) > 1 else []
    histories, timelines = history_charts(series, {id(row.result): row for row in rows}), timeline_charts(drawn)
    origins = [provenance(name, sweeps[name].manifest, by_sweep[name]) for name in latest]
    recent = [each for name in latest for each in by_sweep[name]]
    has_charts = any([rooflines, timelines, histories, *(section.rates or section.queues for section in sections)])
    return _template().render(
        sweeps=origins,
        earlier=len(sweeps) - len(latest),
        unfinished=[sweeps[name].argument for name, own in by_sweep.items() if any(r.status == "pending" for r in own)],
        soundness=[found for name in latest if (found := soundness(by_sweep[name]))],
        environment=side_by_side(origins),
        status_counts=status_counts(rows),
        notes=numbered(notes(rows)),
        verdicts=verdict_columns(judged, stored_metric(every)) if judged else [],
        leads=leads(ranked(recent) if len(recent) < len(every) else groups),
        sections=sections,
        rooflines=rooflines,
        timelines=timelines,
        histories=histories,
        steps=[described(each, change) for each in series for change in each.changes],
        overview=overview(series),
        outliers=slow_ones(every),
        peers=peer_matrices(recent),
        shares=shares(recent),
        profiles=[*changed_operators(judged), *profiles(recent, shown=15)],
        library=Markup(library()) if has_charts else "",
    )


def _section(workload: str, groups: list[list[Row]], sweeps: list[str], frameworks: list[str]) -> Section:
    rows = [row for group in groups for row in group]
    fields = [row.fields for row in rows]
    timed = [row for row in rows if row.timed and row.result.sweep in sweeps]
    return Section(
        workload,
        assignments({name: value for name, value in shared(fields).items() if name != "workload"}),
        varying(fields),
        groups,
        rates=rate_charts(timed, frameworks),
        queues=queue_charts(timed, frameworks) if rows[0].result.declared.transfer else [],
    )


def _template() -> jinja2.Template:
    def finalize(value: object) -> object:
        return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    files = resources.files(__package__)
    environment = jinja2.Environment(
        autoescape=True, finalize=finalize, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"heading": title, "figure": figure}
    own = {name: Markup((files / f"report.{name}").read_text(encoding="utf-8")) for name in ("css", "js")}
    limits = {"most_charts": _MOST_CHARTS, "first_rows": _FIRST_ROWS}
    return environment.from_string((files / "report.html.j2").read_text(encoding="utf-8"), globals=own | limits)
