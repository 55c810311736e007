"""Writes the operators of a model, or of a trace from torch.profiler, as a suite that any command can then run."""

from __future__ import annotations

import json
import os
import re

from runner.api.recording import Recorder, save, suite_path
from runner.cli.arguments import Parser, share, user_path
from runner.config.composition.composer import Sources
from runner.core.errors import UsageError
from runner.render import recorded_suite
from runner.render.findings.finding import as_text


def parser() -> Parser:
    parser = Parser("record", __doc__, uses_sweeps=False)
    parser.usage = "%(prog)s (TRACE | KEY=VALUE ...) [-o FILE] [--cover SHARE] [--portable] [--format FORMAT]"
    parser.add_overrides("one point of workload=module, kernel or custom; or else a trace, as .json or .json.gz")
    help = "the suite to write (default: recorded.yaml)"
    parser.add_argument("--output", "-o", type=user_path, default="recorded.yaml", metavar="FILE", help=help)
    help = "drop the shortest blocks beyond this share of the operators' time (default: 99%%)"
    parser.add_argument("--cover", type=_cover, default="99%", metavar="SHARE", help=help)
    help = "write matmuls, convolutions, attention, softmax, norms and embeddings as built-in workloads"
    parser.add_argument("--portable", action="store_true", help=f"{help}, which run on every framework")
    parser.add_format()
    return parser


def main(argv: list[str]) -> int:
    given = parser().parse_intermixed_args(argv)
    traces = [word for word in given.overrides if not re.match(r"~\w+(\.\w+)*$|.*=", word) or os.path.isfile(word)]
    if len(traces) > 1:
        raise UsageError(f"record takes one trace, and got {traces[0]} and {traces[1]}. Record each by itself.")
    overrides = [word for word in given.overrides if word not in traces]
    recorder = Recorder(Sources(given.config_dir, None, given.config_name), overrides, given.portable, given.cover)
    path = suite_path(given.output)
    suite, tree = recorder.from_trace(user_path(traces[0])) if traces else recorder.from_code()
    save(suite, path)
    if given.format == "json":
        print(json.dumps(recorded_suite.to_json(suite, path), indent=2))
    else:
        print(as_text(recorded_suite.findings(suite, tree, path, given.portable), given.format))
    return 0


def _cover(text: str) -> float:
    value = 1.0 if re.fullmatch(r"1(\.0*)?", text) else share(text)
    if not 0 < value <= 1:
        raise UsageError(f"--cover {text} must be above 0% and at most 100%. Try --cover 99%.")
    return value
