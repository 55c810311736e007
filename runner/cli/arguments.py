"""What the subcommands' parsers share."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import NoReturn

from runner.core.errors import UsageError


class Parser(argparse.ArgumentParser):
    """The parser of one subcommand, with the `--output-dir` that all of them take."""

    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(prog=f"tensorbench {name}", description=description, allow_abbrev=False)
        self.add_argument(
            "--output-dir",
            type=lambda text: Path(os.path.expanduser(text)),
            default=Path("outputs"),
            metavar="DIR",
            help="where the sweeps are (default: outputs)",
        )

    def add_sweep(self) -> None:
        self.add_argument("sweep", nargs="?", metavar="SWEEP", help="a sweep's name or folder (default: the latest)")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}{'' if message.endswith(('.', '?')) else '.'} See `{self.prog} --help`.")
