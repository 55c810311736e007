"""Gathers all the findings that follow a sweep's table."""

from __future__ import annotations

from collections.abc import Sequence

from runner.analysis.fleet.outliers import survey
from runner.core.result import Result
from runner.render.findings.finding import Finding
from runner.render.findings.outliers import outlier_findings
from runner.render.findings.peers import peer_matrices
from runner.render.findings.profiles import profiles
from runner.render.findings.shares import shares


def sweep_findings(results: Sequence[Result]) -> list[Finding]:
    """Leaves out the outliers that are wrong or failed, because the table's notes already report those."""
    outliers = outlier_findings(survey(results).slow_or_skipped)
    return [*profiles(results), *shares(results), *peer_matrices(results), *outliers]
