"""Hydra itself: the search path, the groups, and one composition for each choice of them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from runner.backends.catalog import CONF_DIR
from runner.config.composition.hydra_calls import guarded
from runner.config.composition.trees import Tree
from runner.config.values import yaml_file
from runner.config.values.keys import all_keys
from runner.config.values.schema import GROUPS, LATER_KEYS
from runner.core.errors import UsageError

# Those of the first release, whose names a user's file may not take. One with the name of a later file wins over it.
_FIRST_FILES = [
    "config",
    "hydra/help/tensorbench",
    *(f"device/{name}" for name in ("auto", "cpu", "cuda", "mps", "npu", "opencl", "xpu")),
    *(f"framework/{name}" for name in ("auto", "installed", "numpy", "paddle", "tinygrad", "torch")),
    *(f"suite/{name}" for name in ("classic", "memory", "quick", "sizes")),
    *map("workload/{}".format, ("copy", "custom", "integrity", "mha", "mm", "mm_pw", "offload", "pw")),
]


@dataclass(frozen=True)
class Sources:
    """Hydra's flags that say where the config is."""

    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None


class Composer:
    def __init__(self, sources: Sources, hydra_overrides: list[str]) -> None:
        self.config_name = sources.config_name or "config"
        self.hydra_overrides = hydra_overrides
        primary, extra = _folder("--config-path", sources.config_path), _folder("--config-dir", sources.config_dir)
        self._primary, self._own = primary, [extra] if extra else []
        self._open()
        self._composed: dict[tuple[str, ...], Tree] = {}
        self._groups: dict[str, bool] = {}
        self._defaults: set[str] = set()
        if extra:
            _refuse_shadowed(extra)
        self._vet(self.config_name)

    def _open(self) -> None:
        """The user's folders come before ours, so that a built-in file that came later does not hide one of theirs."""
        self.folders = [folder for folder in (self._primary, *self._own, CONF_DIR) if folder]
        search_path = create_config_search_path(str(self._primary or CONF_DIR))
        for folder in [*self._own, CONF_DIR] if self._primary else self._own:
            before = SearchPathQuery(provider="schema" if self._primary else "main")
            search_path.prepend("tensorbench" if folder == CONF_DIR else "command-line", f"file://{folder}", before)
        version.setbase("1.3")
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2(task_name="tensorbench", config_search_path=search_path)

    def begin(self, choices: dict[str, str]) -> DictConfig:
        """The first composition, whole. Its `hydra` node is the sweep's."""
        with guarded():
            config = self._load(choices)
            HydraConfig.instance().set_config(config)
        sources = [Path(each.path) for each in config.hydra.runtime.config_sources if each.schema == "file"]
        if added := [
            folder.resolve() for folder in sources if folder.resolve() not in self.folders
        ]:  # hydra.searchpath
            for folder in added:
                _refuse_shadowed(folder)
            self._own += added
            self._groups.clear()
            self._open()
            return self.begin(choices)
        if not choices:  # naming a group's default then changes nothing, and need not be composed again
            self._defaults = set(
                self._spell({group: config.hydra.runtime.choices.get(group) or "" for group in GROUPS})
            )
        self._composed[self._spell(choices)] = _tree(config)
        return config

    def compose(self, choices: dict[str, str]) -> Tree:
        """The whole config as plain values, with interpolations left as they are. Do not change it: it is shared."""
        if (key := tuple(each for each in self._spell(choices) if each not in self._defaults)) not in self._composed:
            with guarded():
                self._composed[key] = _tree(self._load(choices))
        return self._composed[key]

    def is_group(self, key: str) -> bool:
        if (group := key.partition("@")[0]) not in self._groups:
            folders = [each for each in self.folders if each != CONF_DIR or group not in LATER_KEYS]
            has_files = "." not in group and any(any((folder / group).glob("*.yaml")) for folder in folders)
            self._groups[group] = group in GROUPS or (has_files and (group in LATER_KEYS or group not in all_keys()))
        return self._groups[group]

    def options(self, group: str) -> list[str]:
        group = group.partition("@")[0]
        found = set(self.hydra.config_loader.get_group_options(group, results_filter=ObjectType.CONFIG))
        suffixes = (".yaml", ".yml") if group == "suite" else (".yaml",)
        files = (path for folder in self.folders for path in (folder / group).glob("*") if path.suffix in suffixes)
        return sorted({name for name in found if "." not in name} | {path.stem for path in files})

    def file(self, group: str, option: str) -> Path | None:
        paths = (folder / group / f"{option}{suffix}" for folder in self.folders for suffix in (".yaml", ".yml"))
        return next((path for path in paths if path.is_file()), None)

    def overrides(self, choices: dict[str, str]) -> list[str]:
        return [*self.hydra_overrides, *self._spell(choices)]

    def _load(self, choices: dict[str, str]) -> DictConfig:
        for key, option in choices.items():
            self._vet(f"{key.lstrip('+~').partition('@')[0]}/{option}")
        return self.hydra.config_loader.load_configuration(self.config_name, self.overrides(choices), RunMode.RUN)

    def _vet(self, name: str) -> None:
        """Gives a user's file the same errors as a suite, and the same guard against expanding without end."""
        path = self.file("", name.removesuffix(".yaml"))
        if (
            path
            and not path.is_relative_to(CONF_DIR)
            and isinstance(root := yaml_file.read_nodes(path), yaml.MappingNode)
        ):
            yaml_file.entries(path, root)

    @staticmethod
    def _spell(choices: dict[str, str]) -> tuple[str, ...]:
        quoted = {key: re.sub(r"(['\\])", r"\\\1", option) for key, option in choices.items()}
        return tuple(key if key.startswith("~") else f"{key}='{option}'" for key, option in quoted.items())


def _tree(config: DictConfig) -> Tree:
    tree: Any = OmegaConf.to_container(config)
    for group in GROUPS:
        if not isinstance(tree.get(group), dict) or not config.hydra.runtime.choices.get(group):
            raise UsageError(
                f"no {group} is chosen. Start your config with `defaults: [config, _self_]`, and choose it by {group}=."
            )
        tree[group] = {**tree[group], "name": config.hydra.runtime.choices[group]}
    tree["suite"] = config.hydra.runtime.choices.get("suite")
    return tree


def _folder(flag: str, given: str | None) -> Path | None:
    if given is None:
        return None
    if not (folder := Path(os.path.expanduser(given)).resolve()).is_dir():
        raise UsageError(f"{flag} {given}: there is no such folder.")
    return folder


def _refuse_shadowed(folder: Path) -> None:
    for built_in in _FIRST_FILES if folder != CONF_DIR else ():
        for suffix in (".yaml", ".yml"):
            if (path := folder / f"{built_in}{suffix}").exists():
                raise UsageError(f"{path} has the name of a built-in file. Rename it, say to my_{path.name}.")
