"""All that stands beneath a sweep's table."""

from __future__ import annotations

from collections.abc import Sequence

from runner.analysis import outliers
from runner.analysis.peers import peer_matrices
from runner.analysis.profiles import profiles
from runner.analysis.shares import shares
from runner.core.result import Result
from runner.render.asides import Aside


def findings(results: Sequence[Result]) -> list[Aside]:
    return [*profiles(results), *shares(results), *peer_matrices(results), *slow_ones(results)]


def slow_ones(results: Sequence[Result]) -> list[Aside]:
    """What is wrong or has failed is a note of the table already."""
    return outliers.as_asides(
        [each for each in outliers.survey(results).outliers if each.result.status in ("ok", "skipped")]
    )
