"""`tune`, from its command line to the best setting at each point."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from runner.api.destination import Destination
from runner.api.sweeping import once_each
from runner.api.watching import watching
from runner.config.callbacks import Callbacks
from runner.config.composition import hydra_settings
from runner.config.composition.composer import Sources
from runner.config.sweep import Sweep
from runner.config.values.axes import parse_override
from runner.config.values.schema import SWEEP_KEYS, is_under
from runner.config.values.spellings import Typed, plain
from runner.core.errors import UsageError
from runner.core.grouping import grouped
from runner.core.messages import warn
from runner.core.result import Result
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.methods.race import Race
from runner.engine.processes.pool import Pool
from runner.engine.schedule import Schedule
from runner.storage.folder import SweepFolder

Setting = dict[str, Any]
_NO_SETTINGS = (*SWEEP_KEYS, "hydra", "suite", "size", "seed", "measure", "label", "tags", "expect", "timeout")


@dataclass(frozen=True)
class Tuned:
    """One point. With no setting that works, `best` is None and `result` is the first one's."""

    result: Result
    best: Setting | None
    tied: list[Setting]
    lost: list[tuple[Setting, Result]]  # those that were wrong, failed or were skipped

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.result.task.to_json(),
            "best": self.best,
            "tied": self.tied,
            "time_s": self.result.metrics.get("time_s"),
            "checked": self.best is not None and self.result.checked,
            "lost": [{"setting": setting, "status": each.status, "reason": each.reason} for setting, each in self.lost],
        }


def tune(sources: Sources, shared: list[str], over: list[str], command: list[str]) -> list[Tuned] | list[Job]:
    """A dry run gives the jobs, and writes nothing."""
    keys = _keys(shared, over)
    sweep = Sweep(sources, [*shared, *over])
    if hydra_settings.launcher(sweep.first):
        raise UsageError("hydra/launcher is not supported by tune, whose settings take turns. Run it under srun.")
    jobs = sweep.jobs()
    for job in (job for job in jobs if job.why_it_cannot_take_turns):
        raise UsageError(f"tune's settings take turns, and {job.why_it_cannot_take_turns}. Run it as a sweep.")
    hydra_settings.configure_logging(sweep.first)
    destination, callbacks = Destination(sweep), Callbacks({None: sweep}, warn)
    with Pool() as pool:
        sweep.refuse_above_limit(len(jobs := once_each(Autodetect(pool).complete(jobs))))
        if sweep.settings.dry_run:
            return jobs
        places: Counter[int] = Counter()

        def point_of(job: Job) -> object:
            """One point of the config may be several tasks, as with framework=installed."""
            places[job.number] += 1
            return places[job.number], *(each for each in sweep.overrides_of(job) if _key(each) not in keys)

        def setting_of(job: Job) -> Setting:
            return {
                _key(each): plain(Typed(each.partition("=")[2]))
                for each in sweep.overrides_of(job)
                if _key(each) in keys
            }

        points, folder = list(grouped(jobs, point_of).values()), destination.create(jobs, command)
        with folder.running(), watching(folder, jobs, destination.tracking, callbacks) as watchers, pool:
            schedule = Schedule(folder, pool, watchers)
            rankings = [Race(schedule, point).run() for point in points]
    return [_tuned(folder, point, ranking, setting_of) for point, ranking in zip(points, rankings, strict=True)]


def _tuned(folder: SweepFolder, point: list[Job], ranking: list[Job], setting_of: Any) -> Tuned:
    lost = [(setting_of(job), result) for job in point if (result := folder.result(job)).status != "ok"]
    best, *tied = [setting_of(job) for job in ranking] or [None]
    return Tuned(folder.result((ranking or point)[0]), best, tied, lost)


def _keys(shared: list[str], over: list[str]) -> set[str]:
    fixed, keys = {parse_override(text).key for text in shared}, set[str]()
    for text in over:
        axis = parse_override(text)
        if axis.key == "workload" or is_under(axis.key.replace("/", "."), _NO_SETTINGS):
            raise UsageError(f"--over {text}: {axis.key} is no way of doing the same work. Give it without --over.")
        if axis.key in fixed | keys:
            raise UsageError(f"--over {text}: {axis.key} is given twice. List all its values in one --over.")
        keys.add(axis.key)
    return keys


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")
