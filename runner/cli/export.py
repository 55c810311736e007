"""Prints the results of a sweep."""

from __future__ import annotations

import sys

from runner.analysis.export import FORMATS
from runner.cli.arguments import Parser
from runner.storage.folder import SweepFolder


def parser() -> Parser:
    parser = Parser("export", __doc__)
    parser.add_sweep()
    parser.add_format(list(FORMATS), "json")
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().parse(argv)
    folder = SweepFolder.find(arguments.sweep, arguments.output_dir)
    sys.stdout.write(FORMATS[arguments.format](folder.results()))
    return 0
