"""A config as plain nested values, which is far quicker to work on than OmegaConf's, and its interpolations."""

from __future__ import annotations

import re
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from runner.config.composition.hydra_calls import guarded
from runner.config.values.axes import REMOVED
from runner.config.values.coercion import coerce, field_types
from runner.config.values.schema import PointConfig
from runner.config.values.spellings import plain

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
    return _current(_typed(tree))


def resolved(tree: Tree, *keys: str) -> list[Any]:
    """The values of these dotted keys. What they do not refer to may be unfinished."""
    found = [at(tree, key) for key in keys]
    open_keys = [key for key, value in zip(keys, found, strict=True) if "${" in str(value)]
    if not open_keys:
        return found
    with guarded():
        config = _current(_referred_to(_typed(tree), open_keys))
        values = {key: OmegaConf.select(config, key) for key in open_keys}
        values = {
            key: OmegaConf.to_container(v, resolve=True) if OmegaConf.is_config(v) else v for key, v in values.items()
        }
    return [values.get(key, value) for key, value in zip(keys, found, strict=True)]


def _current(tree: Tree) -> DictConfig:
    HydraConfig.instance().cfg = config = OmegaConf.create(tree)  # type: ignore[assignment]
    return config


def _typed(tree: Tree) -> Tree:
    # A name is replaced first, so that `workload.m=${size}` is a number.
    size = (tree["workload"].get("sizes") or {}).get(str(tree.get("size")).lower(), tree.get("size"))
    variables = coerce(tree.get("env"), field_types(PointConfig)["env"], "env")  # they stay text
    return {**plain({**job_part(tree), "size": size}), "env": variables, "hydra": tree["hydra"]}


def _referred_to(tree: Tree, keys: list[str]) -> Tree:
    """Without the branches that nothing on the way names: building them takes OmegaConf far longer than resolving."""
    branches = {(name,): value for name, value in job_part(tree).items()}
    branches |= {("hydra", name): value for name, value in tree["hydra"].items()}  # type: ignore[misc]
    kept: Tree = {"hydra": {}}
    text = " ".join(keys)
    while named := [path for path in branches if re.search(rf"(?<!\w){re.escape(str(path[-1]))}(?!\w)", text)]:
        for path in named:
            (kept if len(path) == 1 else kept["hydra"])[path[-1]] = value = branches.pop(path)
            text += " ".join(["", *re.findall(r"\$\{.*?\}", str(value))])
    # A key that is itself interpolated or decoded could be any.
    return tree if "hydra" in keys or re.search(r"\$\{[^}]*\$\{|oc\.(decode|create)|\$\{hydra\}", text) else kept


def job_part(tree: Tree) -> Tree:
    return {key: value for key, value in tree.items() if key != "hydra"}


def interpolated(tree: Tree) -> Tree:
    """Without Hydra's own node."""
    if "${" not in str(part := job_part(tree)):
        return part
    return dict(zip(part, resolved(tree, *part), strict=True))
