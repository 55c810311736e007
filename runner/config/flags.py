"""Handles Hydra's command-line flags: the flags that say where the config is, and the flags that print something."""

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
from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.composition.trees import job_part, resolved, resolved_job_part
from runner.config.sweep import Sweep
from runner.config.values.spellings import plain
from runner.core.errors import UsageError
from runner.core.messages import printable
from runner.core.redaction import redact


def parse(argv: list[str], formats: Sequence[str] = ()) -> argparse.Namespace:
    """Parses a sweep's command line. `formats` are the values that `--format` may have."""
    if "--version" in argv:
        print(f"tensorbench {metadata.version('tensorbench')} (Hydra {metadata.version('hydra-core')})")
        sys.exit(0)
    parser = _parser()
    parser.add_argument("--format", type=str.lower, choices=formats, default="table")
    flags = parser.parse_intermixed_args(argv)  # so that -m may come between overrides
    if flags.experimental_rerun:
        raise UsageError("--experimental-rerun is not supported. Use `tensorbench resume`.")
    if (flags.resolve and not (flags.cfg or flags.help)) or (flags.package and not flags.cfg):
        raise UsageError("--resolve and --package change what --cfg prints. Add --cfg job, or drop them.")
    return flags


def sources(flags: argparse.Namespace) -> Sources:
    return Sources(flags.config_dir, flags.config_path, flags.config_name)


def show(flags: argparse.Namespace) -> bool:
    """Prints what `--cfg`, `--help`, `--hydra-help` or `--info` asks for. Returns whether one of them was given."""
    if flags.cfg:
        _show_config(Sweep(sources(flags), flags.overrides, multirun=flags.multirun), flags)
    elif flags.help or flags.hydra_help or flags.info:
        _show_help(Sweep(sources(flags), flags.overrides), flags)
    return bool(flags.cfg or flags.help or flags.hydra_help or flags.info)


def complete(flags: argparse.Namespace) -> None:
    """Runs Hydra's own shell completion, which prints its answer."""
    composer = Composer(sources(flags), [])
    with as_usage_errors():
        composer.hydra.shell_completion(composer.config_name, flags.overrides)


def _show_help(sweep: Sweep, flags: argparse.Namespace) -> None:
    hydra, config_name = sweep.composer.hydra, sweep.composer.config_name
    names_workload = flags.help and any(text.startswith("workload=") for text in flags.overrides)
    flags.overrides = sweep.first_overrides()  # Hydra composes these itself, and would refuse a sweep
    with as_usage_errors():
        if flags.info:
            hydra.show_info(flags.info, config_name, flags.overrides)
        else:
            (hydra.app_help if flags.help else hydra.hydra_help)(config_name, _parser(), flags)
    if names_workload and (file := sweep.composer.file("workload", name := sweep.first_point()["workload"]["name"])):
        options = file.read_text(errors="replace")
        print(printable(f"workload={name}, whose options are set as workload.NAME:\n{options}"))


def _show_config(sweep: Sweep, flags: argparse.Namespace) -> None:
    tree = sweep.first_point()
    if flags.resolve:
        tree = hydra_job.with_folders(tree, sweep.fix_folder(), hydra_job.job_directory(tree, sweep.is_multirun))
        tree = {"hydra": None if flags.cfg == "job" else resolved(tree, "hydra"), **resolved_job_part(tree)}
    with as_usage_errors():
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
