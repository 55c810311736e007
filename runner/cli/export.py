"""Prints the results of a sweep."""

from __future__ import annotations

import sys

from runner.analysis.export import FORMATS
from runner.cli.arguments import Parser
from runner.storage.folder import SweepFolder


def main(argv: list[str]) -> int:
    parser = Parser("export", __doc__)
    parser.add_sweep()
    parser.add_argument("--format", choices=list(FORMATS), default="json", help="(default: json)")
    arguments = parser.parse_args(argv)
    folder = SweepFolder.find(arguments.sweep, arguments.output_dir)
    sys.stdout.write(FORMATS[arguments.format](folder.results()))
    return 0
