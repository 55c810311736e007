"""Hydra's command-line flags: those that say where the config is, and those that only show something."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from hydra._internal.utils import get_args_parser
from omegaconf import OmegaConf

from runner.config.composition import hydra_job
from runner.config.composition.composer import Composer, Sources
from runner.config.composition.hydra_calls import guarded
from runner.config.composition.trees import interpolated, job_part, resolved
from runner.config.sweep import Sweep
from runner.config.values.spellings import plain
from runner.core.errors import UsageError
from runner.core.messages import printable
from runner.core.redaction import redact


def parse(argv: list[str], formats: Sequence[str] = ()) -> argparse.Namespace:
    if "--version" in argv:
        print(f"tensorbench {metadata.version('tensorbench')} (Hydra {metadata.version('hydra-core')})")
        sys.exit(0)
    parser = _parser()
    parser.add_argument("--format", type=str.lower, choices=formats, default="table")
    flags = parser.parse_intermixed_args(argv)  # so that -m may stand anywhere
    if flags.experimental_rerun:
        raise UsageError("--experimental-rerun is not supported. Use `tensorbench resume`.")
    if (flags.resolve and not (flags.cfg or flags.help)) or (flags.package and not flags.cfg):
        raise UsageError("--resolve and --package go with --cfg.")
    return flags


def sources(flags: argparse.Namespace) -> Sources:
    return Sources(flags.config_dir, flags.config_path, flags.config_name)


def show(flags: argparse.Namespace) -> bool:
    """Prints what a flag asks to see. False if none does."""
    if flags.cfg:
        _show_config(Sweep(sources(flags), flags.overrides, multirun=flags.multirun), flags)
    elif flags.help or flags.hydra_help or flags.info:
        sweep = Sweep(sources(flags), flags.overrides)
        hydra, name = sweep.composer.hydra, sweep.composer.config_name
        asked = flags.help and any(each.startswith("workload=") for each in flags.overrides)
        flags.overrides = sweep.first_overrides()
        with guarded():
            if flags.info:
                hydra.show_info(flags.info, name, flags.overrides)
            else:
                (hydra.app_help if flags.help else hydra.hydra_help)(name, _parser(), flags)
        if asked and (file := sweep.composer.file("workload", workload := sweep.first_point()["workload"]["name"])):
            print(
                printable(
                    f"workload={workload}, whose options are set as workload.NAME:\n{file.read_text(errors='replace')}"
                )
            )
    else:
        return False
    return True


def complete(flags: argparse.Namespace) -> None:
    """Hydra's own shell completion. It prints."""
    composer = Composer(sources(flags), [])
    with guarded():
        composer.hydra.shell_completion(composer.config_name, flags.overrides)


def _show_config(sweep: Sweep, flags: argparse.Namespace) -> None:
    tree = sweep.first_point()
    if flags.resolve:
        tree = hydra_job.located(tree, sweep.tell_folder(), hydra_job.directory(tree, sweep.is_multirun))
        tree = {"hydra": flags.cfg != "job" and resolved(tree, "hydra")[0], **interpolated(tree)}
    with guarded():
        config = OmegaConf.create(plain(job_part(tree) if flags.cfg == "job" else tree))
        shown = OmegaConf.masked_copy(config, "hydra") if flags.cfg == "hydra" else config
        if flags.package not in (None, "_global_"):
            if (shown := OmegaConf.select(shown, flags.package)) is None:
                raise UsageError(f"--package {flags.package} is not in the config.")
            if OmegaConf.is_config(shown):
                print(f"# @package {flags.package}")
        print(redact(OmegaConf.to_yaml(shown) if OmegaConf.is_config(shown) else f"{shown}\n"), end="")


def _parser() -> argparse.ArgumentParser:
    def error(message: str) -> NoReturn:
        raise UsageError(f"{message}. A sweep takes KEY=VALUE; see `tensorbench --help`.")

    parser = get_args_parser()
    parser.prog, parser.error = "tensorbench", error  # type: ignore[method-assign]
    return parser
