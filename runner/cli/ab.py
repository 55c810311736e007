"""Is B slower than A? Measures two variants against each other, interleaved. The ratio is B's time over A's."""

from __future__ import annotations

import argparse
from dataclasses import replace

from runner.analysis.comparison import Comparison
from runner.api import running
from runner.api.destination import Destination
from runner.cli import verdicts
from runner.cli.arguments import Parser
from runner.cli.sweep import list_tasks
from runner.config import hydra_settings
from runner.config.axes import parse_override
from runner.config.composer import Sources
from runner.config.schema import SWEEP_KEYS, is_under
from runner.config.sweep import Sweep
from runner.core.errors import Stopped, UsageError
from runner.core.messages import say, warn
from runner.core.task import Job
from runner.engine.ab_pairs import AbPairs
from runner.engine.autodetect import Autodetect
from runner.engine.pool import Pool
from runner.engine.schedule import Schedule

MAX_TIME_S = 9  # for one verdict, unless measure.max_time says otherwise


def main(argv: list[str]) -> int:
    given = _parser().parse_intermixed_args(argv)
    for flag, _, stray, following in zip(argv, argv[1:], argv[2:], argv[3:], strict=False):
        if flag in ("--a", "--b") and stray in given.overrides and following in ("--a", "--b"):
            raise UsageError(f"is {stray} for one side or both? Write `{flag} {stray}`, or move it before the sides.")
    sweeps = [_side(given, side) for side in "ab"]
    sides = [sweep.jobs() for sweep in sweeps]
    if hydra_settings.launcher(sweeps[0].first):
        raise UsageError(
            "hydra/launcher is not supported by ab, whose sides take turns on one machine. Run it under srun."
        )
    for job in (job for jobs in sides for job in jobs if job.declared.processes):
        raise UsageError(f"ab compares times, and workload={job.task.workload} is a stress test. Run it as a sweep.")
    destination = Destination(sweeps[0])
    with Pool() as pool:
        autodetect = Autodetect(pool)
        pairs = _pairs(*([each for job in jobs for each in autodetect.complete(job)] for jobs in sides))
        jobs = [job for pair in pairs for job in pair]
        if sweeps[0].settings.dry_run:
            list_tasks(jobs)
            return 0
        folder = destination.create(jobs, ["ab", *argv])
        comparisons: list[Comparison] = []
        try:
            with folder.running(), running.watching(folder, jobs, destination.tracking) as progress, pool:
                schedule = Schedule(folder, pool, progress)
                for a, b in pairs:
                    outcome = AbPairs(schedule, a, b, given.metric, given.threshold).run()
                    comparisons.append(Comparison.of(*outcome, given.threshold))
        except Stopped:
            if comparisons:
                verdicts.show(comparisons, given, ("A", "B"))
            raise
    results = [result for each in comparisons for result in (each.a, each.b) if result]
    for text in dict.fromkeys(text for result in results for text in result.warnings):
        warn(text)
    say(f"A is {' '.join(given.a) or 'as given'}, and B is {' '.join(given.b) or 'as given'}")
    status = verdicts.show(comparisons, given, ("A", "B"))
    if any(each.verdict == "inconclusive" for each in comparisons):
        say(f"for a narrower interval, raise measure.{'rounds' if jobs[0].measure.rounds else 'max_time'}")
    return max(status, running.gates(folder))


def _parser() -> Parser:
    parser = Parser("ab", __doc__)
    parser.set_defaults(output_dir=None)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for both sides; they may sweep")
    for side in "ab":
        parser.add_argument(
            f"--{side}", action="append", default=[], metavar="KEY=VALUE", help=f"for side {side.upper()} only; repeats"
        )
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="a folder of your own suites and workloads")
    parser.add_argument("--config-name", "-cn", metavar="NAME", help="a primary config of your own")
    parser.add_argument("--multirun", "-m", action="store_true", help=argparse.SUPPRESS)
    verdicts.add_flags(parser, threshold="2%")
    return parser


def _side(given: argparse.Namespace, side: str) -> Sweep:
    swept = {axis.key for axis in map(parse_override, given.overrides) if axis.count != 1}
    for text in getattr(given, side):
        axis = parse_override(text)
        if is_under(axis.key, (*SWEEP_KEYS, "hydra", "suite", "measure.rounds", "measure.max_time")):
            raise UsageError(f"--{side} {text}: {axis.key} holds for both sides. Give it without --{side}.")
        if axis.key in swept:
            raise UsageError(f"--{side} {text}: the shared overrides sweep {axis.key}, so a side cannot set it.")
        if axis.count != 1:
            raise UsageError(f"--{side} {text}: a side takes one value. Only the shared overrides may sweep.")
    output_dir = [f"output_dir={given.output_dir}"] if given.output_dir else []
    overrides = [f"measure.max_time={MAX_TIME_S}", *output_dir, *given.overrides, *getattr(given, side)]
    return Sweep(Sources(given.config_dir, None, given.config_name), overrides)


def _pairs(first: list[Job], second: list[Job]) -> list[tuple[Job, Job]]:
    if len(first) != len(second):
        raise UsageError(
            f"side A has {len(first)} tasks and side B {len(second)}. Sweep only keys that neither side sets."
        )
    distinct: dict[tuple[str, str], tuple[Job, Job]] = {}
    for a, b in zip(first, second, strict=True):
        if trouble := a.trouble or b.trouble:
            raise UsageError(trouble)
        distinct.setdefault((a.key, b.key), (a, b))
    pairs = []
    for number, (a, b) in enumerate(distinct.values()):
        function = a.task.options.get("function")
        only_function = a.task != b.task and a.task == replace(b.task, options={**b.task.options, "function": function})
        if only_function:  # A is then B's reference
            a = replace(a, declared=replace(a.declared, settings=[*a.declared.settings, "function"]))
            b = replace(b, reference=function, files=(*b.files, *a.files), declared=a.declared)
        pairs.append((replace(a, side="a", pair=number), replace(b, side="b", pair=number)))
    return pairs
