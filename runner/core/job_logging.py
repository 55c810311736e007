"""Applies Hydra's job_logging. A job stores it without its folder's path, so that the sweep's folder can be moved."""

from __future__ import annotations

import json
import logging.config
from typing import Any

DIRECTORY = "{directory}"  # stands for the job's folder in the stored config


def configure_logging(config: dict[str, Any], directory: str) -> None:
    logging.config.dictConfig(json.loads(json.dumps(config).replace(DIRECTORY, json.dumps(directory)[1:-1])))
