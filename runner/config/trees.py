"""A config as plain nested values, which is far quicker to work on than OmegaConf's, and its interpolations."""

from __future__ import annotations

import json
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from runner.config.axes import REMOVED
from runner.config.coercion import coerce, field_types
from runner.config.guard import guarded
from runner.config.schema import LATER_KEYS, PointConfig
from runner.config.spellings import plain

Tree = dict[str, Any]


def assign(tree: Tree, key: str, value: Any) -> Tree:
    """A copy with the value set; what is not on the way to it is shared."""
    head, _, rest = key.partition(".")
    if rest:
        branch = tree.get(head)
        return {**tree, head: assign(branch if isinstance(branch, dict) else {}, rest, value)}
    if value is REMOVED:
        return {name: each for name, each in tree.items() if name != head}
    if isinstance(value, dict) and isinstance(tree.get(head), dict):
        value = {**tree[head], **value}
    return {**tree, head: value}


def at(tree: Any, key: str) -> Any:
    for name in key.split("."):
        tree = (tree or {}).get(name)
    return tree


def as_config(tree: Tree) -> DictConfig:
    """For OmegaConf to resolve. It becomes the config that `${hydra:…}` reads."""
    # A name is replaced first, so that `workload.m=${size}` is a number.
    size = (tree["workload"].get("sizes") or {}).get(str(tree.get("size")).lower(), tree.get("size"))
    variables = coerce(tree.get("env"), field_types(PointConfig)["env"], "env")  # they stay text
    HydraConfig.instance().cfg = config = OmegaConf.create({**plain({**tree, "size": size}), "env": variables})  # type: ignore[assignment]
    return config


def resolved(tree: Tree, *keys: str) -> list[Any]:
    """The values of these dotted keys. What they do not refer to may be unfinished."""
    found = [at(tree, key) for key in keys]
    if "${" not in (text := json.dumps(found, default=str)):
        return found
    with guarded():
        text += json.dumps([keys, job_part(tree)], default=str)
        config = as_config(tree if "hydra" in text else job_part(tree))  # that node takes longer than all the rest
        values = [OmegaConf.select(config, key, default=raw) for key, raw in zip(keys, found, strict=True)]
        return [OmegaConf.to_container(each, resolve=True) if OmegaConf.is_config(each) else each for each in values]


def job_part(tree: Tree) -> Tree:
    return {key: value for key, value in tree.items() if key != "hydra"}


def interpolated(tree: Tree) -> Tree:
    """Without Hydra's own node. A label or a tag that has no interpolation stays as it was typed."""
    keys = [key for key in job_part(tree) if key not in LATER_KEYS or "${" in str(tree[key])]
    return job_part(tree) | dict(zip(keys, resolved(tree, *keys), strict=True))
