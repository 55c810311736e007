"""Writes one self-contained HTML page about a sweep, or about several overlaid."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from runner.cli.arguments import Parser
from runner.core.errors import UsageError
from runner.core.messages import printable
from runner.core.task import digest
from runner.host.files import write_out
from runner.render.html.report import render
from runner.storage.folder import SweepFolder


def parser() -> Parser:
    parser = Parser("report", __doc__)
    parser.add_sweeps()
    parser.add_argument(
        "-o",
        "--output",
        type=lambda text: Path("/dev/stdout" if text == "-" else os.path.expanduser(text)),
        metavar="FILE",
        help="the page to write (default: report.html in the sweep's folder, or another name for several)",
    )
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().parse(argv)
    folders = SweepFolder.find_all(arguments.sweeps, arguments.output_dir)
    several = f"-of-{len(folders)}-{digest([str(each.path) for each in folders])[:6]}" * (len(folders) > 1)
    path: Path = arguments.output or folders[-1].path / f"report{several}.html"
    if path.is_dir():
        raise UsageError(f"-o needs a file, and {path} is a folder. Try -o {path / 'report.html'}.")
    if path.is_file() and not _may_replace(path):
        raise UsageError(f"{path} is no report, and would be overwritten. Give another name with -o.")

    page = render(folders, plot_lone_result=True)
    if not write_out(path, page):
        return 0
    print(printable(str(path)))
    return 0


def _may_replace(path: Path) -> bool:
    """A report, an empty file, or where standard output goes."""
    with contextlib.suppress(OSError):
        if os.path.samestat(path.stat(), os.fstat(1)):
            return True
    with path.open("rb") as file:
        start = file.read(1000).lstrip()
    return not start or (start.startswith(b"<!doctype html>") and b"<title>tensorbench: " in start)
