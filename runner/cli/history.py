"""Follows each task on each machine through the stored sweeps, and says where its time stepped and what changed."""

from __future__ import annotations

import json

from runner.analysis.history.series import Series, history
from runner.analysis.history.steps import MIN_POINTS
from runner.cli.arguments import Parser
from runner.core.units import counted
from runner.render.findings.finding import Finding, as_text
from runner.render.findings.history import named_series, overview, series_json, step_findings
from runner.storage.folder import SweepFolder
from runner.storage.several import named, results_of


def parser() -> Parser:
    parser = Parser("history", __doc__)
    parser.add_sweeps("all")
    parser.add_threshold("3%", "step that counts")
    parser.add_format()
    return parser


def main(argv: list[str]) -> int:
    args = parser().parse(argv)
    all_folders = [] if args.sweeps else SweepFolder.all(args.output_dir)
    # If there is no sweep at all, `find_all` raises the error that says so.
    sweeps = named(all_folders or SweepFolder.find_all(args.sweeps, args.output_dir))
    all_series = history(sweeps, results_of(sweeps), args.threshold)
    if args.format == "json":
        print(json.dumps([series_json(series, sweeps) for series in all_series], indent=2))
        return 0
    findings = []
    if repeated := named_series(all_series):
        caption = f"In {counted(len(sweeps), 'sweep')}, oldest first; higher is slower."
        findings = [Finding(caption, overview(repeated)), *step_findings(repeated, sweeps)]
    print(as_text([*findings, Finding(_summary(all_series))], args.format))
    return 0


def _summary(all_series: list[Series]) -> str:
    """Says how many steps were found, and how many series are too short to have one."""
    steps, lengths = sum(len(series.steps) for series in all_series), [len(series.results) for series in all_series]
    too_short = sum(length < MIN_POINTS for length in lengths)
    rule = f"a step takes {MIN_POINTS} sweeps of one task on one machine"
    text = f"{counted(steps, 'step')}." if steps else "No step."
    if too_short == len(lengths):
        text = f"Too few sweeps to judge: {rule}."
    elif too_short:
        text += f" {too_short} of {len(lengths)} tasks have too few sweeps: {rule}."
    return f"{text} Measured only once, and left out: {lengths.count(1)}." if 1 in lengths else text
