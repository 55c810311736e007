"""Hydra's job_logging, as a job stores it: a config for `logging.config`, which names no folder."""

from __future__ import annotations

import json
import logging.config
from typing import Any

DIRECTORY = "{directory}"  # stands for the job's own


def configure_logging(config: dict[str, Any], directory: str) -> None:
    logging.config.dictConfig(json.loads(json.dumps(config).replace(DIRECTORY, json.dumps(directory)[1:-1])))
