"""Prints the results of a sweep."""

from __future__ import annotations

from runner.cli.arguments import Parser
from runner.cli.results import FORMATS, show
from runner.storage.folder import SweepFolder


def parser() -> Parser:
    parser = Parser("export", __doc__)
    parser.add_sweep()
    parser.add_format(FORMATS, "json")
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().parse(argv)
    folder = SweepFolder.find(arguments.sweep, arguments.output_dir)
    show(folder.results(), arguments.format)
    return 0
