"""Finds the config that `llm=` names: a built-in model, a config.json on disk, or a model on the Hugging Face hub."""

from __future__ import annotations

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from runner.backends.catalog import CONF_DIR
from runner.config.values.spellings import choose
from runner.core.errors import UsageError, suggest

CONFIG_FILE = "config.json"
HUB_TIMEOUT_S = 10
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_HUB_PREFIX = re.compile(r"^(hf://|https://huggingface\.co/)")


def find_config(given: str, directory: str) -> tuple[str, dict[str, Any]]:
    """Returns the model's name and its config. A relative path starts from `directory`."""
    known = {file.stem: file for file in (CONF_DIR / "llm").glob("*.yaml")}
    if name := choose(given, known):
        return name, yaml.safe_load(known[name].read_bytes())
    path = Path(directory, os.path.expanduser(given))
    if os.path.exists(path):
        return given, _read(path / CONFIG_FILE if path.is_dir() else path)
    name = _HUB_PREFIX.sub("", given).rstrip("/")
    if _HUB_NAME.fullmatch(name) and not name.lower().endswith(".json"):
        if name == given.rstrip("/") and os.path.isdir(path.parent):  # A mistyped path is not sent to the hub.
            remedy = f"For the hub's model of that name, write llm=hf://{name}."
            raise UsageError(f"llm={given}: the folder {path.parent.name} has no {path.name}. {remedy}")
        return name, _read(_download(name))
    problem = "is no built-in model, no path of a config.json, and no hub name such as Qwen/Qwen3-8B"
    raise UsageError(f"llm={given} {problem}. {suggest(given, known)}")


def _download(name: str) -> Path:
    """Returns the path of a hub model's config.json. Without an answer from the hub, a cached copy will do."""
    if find_spec("huggingface_hub") is None:
        remedy = "To read it from the hub, pip install huggingface_hub."
        raise UsageError(f"llm={name} is no built-in model, and there is no such file or folder. {remedy}")
    import huggingface_hub as hub

    try:
        # This fails at once without a network, whereas the download would retry for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, CONFIG_FILE), timeout=HUB_TIMEOUT_S)
        return Path(hub.hf_hub_download(name, CONFIG_FILE))
    except Exception as error:  # The errors of the network come from an HTTP library, which differs between versions.
        if isinstance(cached := hub.try_to_load_from_cache(name, CONFIG_FILE), str):
            return Path(cached)
        if (status := getattr(getattr(error, "response", None), "status_code", None)) in (401, 403, 404):
            why = f"the hub does not give its {CONFIG_FILE} (HTTP {status})"
            remedy = "Check the name. A gated or private model needs access to it, and `hf auth login`."
        else:
            why = f"asking the hub for it failed ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
            remedy = f"Check the name and the network, or give the path of its {CONFIG_FILE}."
        raise UsageError(f"llm={name} is no file or folder, and {why}. {remedy}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON ({error}). Give the model's config.json.") from None
    if not isinstance(config, dict):
        raise UsageError(f"{path} holds no mapping. Give the model's config.json.")
    return config
