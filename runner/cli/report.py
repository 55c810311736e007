"""Writes one self-contained HTML page about a sweep, or about several overlaid."""

from __future__ import annotations

import os
from pathlib import Path

from runner.analysis.report import render
from runner.cli.arguments import Parser
from runner.core.errors import UsageError
from runner.core.files import write_out
from runner.core.messages import inert
from runner.storage.folder import SweepFolder


def parser() -> Parser:
    parser = Parser("report", __doc__)
    parser.add_argument("sweeps", nargs="*", metavar="SWEEP", help="names or folders (default: the latest)")
    parser.add_argument(
        "-o",
        "--output",
        type=lambda text: Path(os.path.expanduser(text)),
        metavar="FILE",
        help="the page to write (default: report.html in the last sweep's folder)",
    )
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().parse(argv)
    folders = [SweepFolder.find(sweep, arguments.output_dir) for sweep in arguments.sweeps or [None]]
    path: Path = arguments.output or folders[-1].path / "report.html"
    if path.is_dir():
        raise UsageError(f"-o needs a file, and {path} is a folder. Try -o {path / 'report.html'}.")
    if path.is_file() and path.suffix.lower() in (".json", ".yaml", ".db", ".py"):
        raise UsageError(f"-o {path} would overwrite a file that is no report. Give a name that ends in .html.")

    page = render(folders, plot_lone_result=True)
    if not write_out(path, page):
        return 0
    print(inert(str(path)))
    return 0
