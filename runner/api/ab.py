"""`ab`, from its command line to its verdicts."""

from __future__ import annotations

from dataclasses import replace

from runner.analysis.comparison import Comparison
from runner.api.base_revision import BaseRevision
from runner.api.destination import Destination
from runner.api.sweeping import merged
from runner.api.watching import watching
from runner.config.callbacks import Callbacks
from runner.config.composition import hydra_settings
from runner.config.composition.composer import Sources
from runner.config.sweep import Sweep
from runner.config.values.axes import parse_override
from runner.config.values.schema import SWEEP_KEYS, is_under
from runner.core.errors import UsageError
from runner.core.messages import warn
from runner.core.same_work import EXECUTION, work_key
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.methods.ab import AbPairs
from runner.engine.processes.pool import Pool
from runner.engine.schedule import Schedule
from runner.storage.folder import SweepFolder
from runner.workloads.user.base import OWN_RUN

MAX_TIME_S = 10  # for one verdict, unless measure.max_time says otherwise


class Contest:
    def __init__(self, sources: Sources, shared: list[str], sides: dict[str, list[str]], multirun: bool) -> None:
        for side, own in sides.items():
            _check_side(side, own, shared)
        common = [f"measure.max_time={MAX_TIME_S}", *shared]
        self._a, self._b = (Sweep(sources, [*common, *own], multirun=multirun) for own in sides.values())
        self.comparisons: list[Comparison] = []  # so far

    def run(
        self, metric: str, threshold: float, command: list[str], base: str | None = None
    ) -> SweepFolder | list[Job]:
        """A dry run gives the jobs, and writes nothing."""
        if hydra_settings.launcher(self._a.first):
            raise UsageError(
                "hydra/launcher is not supported by ab, whose sides take turns on one machine. Run it under srun."
            )
        first, revision = self._a.jobs(), None if base is None else BaseRevision(base)
        self._b.told_folder = self._a.told_folder
        sides = [first, self._b.jobs()]
        self._a.told_folder = self._b.told_folder
        for job in (job for jobs in sides for job in jobs if job.why_it_cannot_take_turns):
            raise UsageError(f"ab's sides take turns, and {job.why_it_cannot_take_turns}. Run it as a sweep.")
        hydra_settings.configure_logging(self._a.first)
        destination, callbacks = Destination(self._a), Callbacks({"a": self._a, "b": self._b}, warn)
        with Pool() as pool:
            pairs = _pairs(*map(Autodetect(pool).complete, sides))
            pairs = [_checked_against(*pair) for pair in (revision.sides(pairs) if revision else pairs)]
            jobs = [job for pair in pairs for job in pair]
            if self._a.settings.dry_run:
                return jobs
            if revision:
                revision.check_out()
            folder = destination.create(jobs, command)
            with folder.running(), watching(folder, jobs, destination.tracking, callbacks) as watchers, pool:
                schedule = Schedule(folder, pool, watchers)
                for a, b in pairs:
                    self.comparisons += Comparison.stored(AbPairs(schedule, a, b, metric, threshold).run())
        return folder


def _check_side(side: str, own: list[str], shared: list[str]) -> None:
    swept = {axis.key for axis in map(parse_override, shared) if axis.count != 1}
    for text in own:
        axis = parse_override(text)
        if is_under(axis.key.replace("/", "."), (*SWEEP_KEYS, "hydra", "suite", "measure.rounds", "measure.max_time")):
            raise UsageError(f"--{side} {text}: {axis.key} holds for both sides. Give it without --{side}.")
        if axis.key in swept:
            raise UsageError(f"--{side} {text}: the shared overrides sweep {axis.key}, so a side cannot set it.")
        if axis.count != 1:
            raise UsageError(f"--{side} {text}: a side takes one value. Only the shared overrides may sweep.")


def _pairs(first: list[Job], second: list[Job]) -> list[tuple[Job, Job]]:
    if len(first) != len(second):
        raise UsageError(
            f"side A has {len(first)} tasks and side B {len(second)}. Sweep only keys that neither side sets."
        )
    distinct: dict[tuple[str, str], tuple[Job, Job]] = {}
    for a, b in zip(first, second, strict=True):
        if trouble := a.trouble or b.trouble:
            raise UsageError(trouble)
        earlier = distinct.get((a.key, b.key), (a, b))
        distinct[a.key, b.key] = merged(earlier[0], a), merged(earlier[1], b)
    return [
        (replace(a, side="a", pair=number), replace(b, side="b", pair=number))
        for number, (a, b) in enumerate(distinct.values())
    ]


def _checked_against(a: Job, b: Job) -> tuple[Job, Job]:
    """Sides that differ only in whose code runs, or how, are to agree. A reference that the user gave is enough."""
    if not b.declared.subjects or b.declared.check not in (None, OWN_RUN):
        return a, b
    own = b.declared.subjects
    ignored = [*EXECUTION, *(f"options.{name}" for name in own)]
    if work_key(a.task, a.declared, ignored) != work_key(b.task, b.declared, ignored):
        return a, b
    a, b = (replace(job, declared=replace(job.declared, settings=[*job.declared.settings, *own])) for job in (a, b))
    return a, replace(b, against=a.to_json())
