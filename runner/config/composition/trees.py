"""Works on a config as a tree of plain dicts, which is far quicker than OmegaConf's classes.

A tree keeps its interpolations as text. OmegaConf is called only to resolve them.
"""

from __future__ import annotations

import re
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.values.coercion import coerce, field_types
from runner.config.values.schema import PointConfig
from runner.config.values.spellings import REMOVED, plain

Tree = dict[str, Any]


def assign(tree: Tree, key: str, value: Any) -> Tree:
    """Returns a copy of the tree with the dotted key set. A mapping is merged in, and other branches are shared."""
    head, _, rest = key.partition(".")
    if rest:
        branch = tree.get(head)
        return {**tree, head: assign(branch if isinstance(branch, dict) else {}, rest, value)}
    if value is REMOVED:
        return {name: branch for name, branch in tree.items() if name != head}
    if isinstance(value, dict) and isinstance(tree.get(head), dict):
        value = {**tree[head], **value}
    return {**tree, head: value}


def at(tree: Any, key: str) -> Any:
    """Returns the unresolved value of a dotted key, or None if it is absent."""
    for name in key.split("."):
        tree = (tree or {}).get(name)
    return tree


def job_part(tree: Tree) -> Tree:
    """Returns the tree without its `hydra` node, which is what Hydra calls the job's config."""
    return {key: value for key, value in tree.items() if key != "hydra"}


def resolved(tree: Tree, key: str) -> Any:
    """Returns the dotted key's value with its interpolations resolved. The rest of the tree need not be resolvable."""
    value = at(tree, key)
    return _resolve(tree, [key])[key] if "${" in str(value) else value


def resolved_job_part(tree: Tree) -> Tree:
    """Returns the tree without its `hydra` node, and with every interpolation resolved."""
    part = job_part(tree)
    if "${" not in str(part):
        return part
    return part | _resolve(tree, [key for key, value in part.items() if "${" in str(value)])


def as_config(tree: Tree) -> DictConfig:
    """Returns the tree as OmegaConf's config, and makes that the one which `${hydra:…}` reads."""
    return _as_current_config(_typed(tree))


def to_plain(value: Any) -> Any:
    """Returns one of OmegaConf's containers as resolved lists and dicts, and any other value as it is."""
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _resolve(tree: Tree, keys: list[str]) -> dict[str, Any]:
    with as_usage_errors():
        config = _as_current_config(_referred_to(_typed(tree), keys))
        return {key: to_plain(OmegaConf.select(config, key)) for key in keys}


def _as_current_config(tree: Tree) -> DictConfig:
    HydraConfig.instance().cfg = config = OmegaConf.create(tree)  # type: ignore[assignment]
    return config


def _typed(tree: Tree) -> Tree:
    """Returns the tree with its unquoted text read as numbers and booleans, except in `env`, which stays text."""
    # A named size is replaced with its value, so that `workload.m=${size}` is a number.
    size = (tree["workload"].get("sizes") or {}).get(str(tree.get("size")).lower(), tree.get("size"))
    variables = coerce(tree.get("env"), field_types(PointConfig)["env"], "env")
    return {**plain({**job_part(tree), "size": size}), "env": variables, "hydra": tree["hydra"]}


def _referred_to(tree: Tree, keys: list[str]) -> Tree:
    """Returns the branches that the keys may refer to. OmegaConf takes far longer to build a config than to resolve."""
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
