"""Sends to MLflow what it does not have yet of a sweep. It is safe to repeat."""

from __future__ import annotations

import argparse
import contextlib

from runner.cli.arguments import Parser
from runner.core.errors import StorageError
from runner.core.messages import say
from runner.storage.folder import SweepFolder
from runner.tracking.address import Tracking
from runner.tracking.mirror import Mirror

_REQUEST_S = 10.0  # here a slow server holds up no measurement
_KEYS = {"tracking.uri": "--tracking-uri", "tracking.experiment": "--experiment", "output_dir": "--output-dir"}


def main(argv: list[str]) -> int:
    parser = Parser("sync", __doc__)
    parser.add_sweep()
    args = parse_with_tracking(parser, argv)
    folder = SweepFolder.find(args.sweep, args.output_dir)
    tracking = Tracking.of(folder, args.tracking_uri, args.experiment)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(StorageError):  # a read-only folder can still be sent
            stack.enter_context(folder.running())  # two writers would each create the missing runs
        mirror = Mirror(folder, tracking, warn=lambda message: None, request_s=_REQUEST_S)
        try:
            mirror.close()
        finally:
            mirror.abandon()
    sent, held = mirror.counts
    runs = f"{sent} run{'' if sent == 1 else 's'} of {folder.name}"
    where = f"experiment {tracking.experiment} at {tracking.shown(folder.path.parent)}"
    if mirror.failure:
        raise StorageError(
            f"could not finish sending to {where} ({runs} sent): {mirror.failure}. "
            "Run this again once it works, or give another store with --tracking-uri."
        )
    say(f"Sent {runs} to {where}, which {'now has' if sent else 'already had'} {held}.")
    return 0


def parse_with_tracking(parser: Parser, argv: list[str]) -> argparse.Namespace:
    """Adds the options that choose a store, which may also be spelt as they are for a sweep."""
    parser.add_argument(
        "--tracking-uri",
        metavar="ADDRESS",
        help="the MLflow store, also as tracking.uri=ADDRESS (default: MLFLOW_TRACKING_URI, else the sweep's)",
    )
    parser.add_argument(
        "--experiment",
        metavar="NAME",
        help="also as tracking.experiment=NAME (default: MLFLOW_EXPERIMENT_NAME, else the sweep's)",
    )
    return parser.parse_args([_as_option(word) for word in argv])


def _as_option(word: str) -> str:
    key, equals, value = word.partition("=")
    if not equals or key not in _KEYS:
        return word
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":  # Hydra's quoting
        value = value[1:-1]
    return f"{_KEYS[key]}={value}"
