"""Writes the config as a sweep's folder keeps it: our config.yaml, and Hydra's three files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from runner.config.composition import hydra_job
from runner.config.composition.trees import job_part, resolved_job_part
from runner.config.sweep import Sweep
from runner.config.values.spellings import plain
from runner.core.redaction import redact
from runner.core.task import Job


def config_files(sweep: Sweep, first: Job, folder: Path) -> dict[str, str]:
    """Returns the text of each file, by its path within the folder. All of them describe the sweep's first point."""
    tree = sweep.tree_of(first, folder)
    files = {"config.yaml": OmegaConf.to_yaml(plain(resolved_job_part(tree)))}
    if tree["hydra"]["output_subdir"] is not None:
        subdir = hydra_job.subfolder(tree, "hydra.output_subdir")
        hydras = {"config": job_part(tree), "hydra": {"hydra": tree["hydra"]}, "overrides": sweep.overrides}
        files = {str(Path(subdir, f"{name}.yaml")): _yaml(content) for name, content in hydras.items()} | files
    return {name: redact(text) for name, text in files.items()}


def _yaml(content: Any) -> str:
    values = json.loads(json.dumps(plain(content), default=lambda enum: getattr(enum, "name", str(enum))))
    return yaml.dump(values, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False, allow_unicode=True)
