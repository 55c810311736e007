"""Drives Hydra: sets up its search path, lists the config groups, and composes the config for a choice of them."""

from __future__ import annotations

import os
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
from runner.config.composition.hydra_calls import as_usage_errors
from runner.config.composition.trees import Tree
from runner.config.values import yaml_file
from runner.config.values.keys import all_keys
from runner.config.values.overrides import hydra_literal
from runner.config.values.schema import GROUPS, LATER_KEYS
from runner.core.errors import UsageError

# A user's file may not have the name of one of these files, which the first release had. Against a built-in file that
# was added later, the user's file wins.
_RESERVED_FILES = [
    *("config", "hydra/help/tensorbench"),
    *(f"device/{name}" for name in ("auto", "cpu", "cuda", "mps", "npu", "opencl", "xpu")),
    *(f"framework/{name}" for name in ("auto", "installed", "numpy", "paddle", "tinygrad", "torch")),
    *(f"suite/{name}" for name in ("classic", "memory", "quick", "sizes")),
    *(f"workload/{name}" for name in ("copy", "custom", "integrity", "mha", "mm", "mm_pw", "offload", "pw")),
]
_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Sources:
    """Hydra's flags that say where the config is."""

    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None


class Composer:
    """Composes the config with Hydra, once for each choice of groups.

    A method's `choices` maps each group, with any `+` or `~` that Hydra needs before it, to the name of an option.
    """

    def __init__(self, sources: Sources, hydra_overrides: list[str]) -> None:
        self.config_name = sources.config_name or "config"
        self.hydra_overrides = hydra_overrides
        self._primary_folder = _folder("--config-path", sources.config_path)
        self._user_folders: list[Path] = []
        self._compositions: dict[tuple[str, ...], Tree] = {}
        self._default_choices: set[str] = set()  # as overrides
        config_dir = _folder("--config-dir", sources.config_dir)
        self._start_hydra([config_dir] if config_dir else [])
        self._check_user_file(self.config_name)

    def compose_first(self, choices: dict[str, str]) -> DictConfig:
        """Returns the sweep's first composition as Hydra made it. Its `hydra` node holds for the whole sweep."""
        with as_usage_errors():
            config = self._load(choices)
            HydraConfig.instance().set_config(config)
        runtime = config.hydra.runtime
        searched = [Path(source.path).resolve() for source in runtime.config_sources if source.schema == "file"]
        if added := [folder for folder in searched if folder not in self.folders]:  # hydra.searchpath added them
            self._start_hydra(added)
            return self.compose_first(choices)
        if not choices:  # then a choice of a group's default gives this same composition, and need not be composed
            self._default_choices = set(_as_overrides({group: runtime.choices.get(group) or "" for group in GROUPS}))
        self._compositions[tuple(_as_overrides(choices))] = _as_tree(config)
        return config

    def compose(self, choices: dict[str, str]) -> Tree:
        """Returns the whole config, with its interpolations unresolved. Do not change it: it is cached and shared."""
        key = tuple(text for text in _as_overrides(choices) if text not in self._default_choices)
        if key not in self._compositions:
            with as_usage_errors():
                self._compositions[key] = _as_tree(self._load(choices))
        return self._compositions[key]

    def is_group(self, key: str) -> bool:
        """Returns whether the key names a folder of options. A user's folder can take over a key of `LATER_KEYS`."""
        if (group := key.partition("@")[0]) not in self._is_group:
            folders = [folder for folder in self.folders if folder != CONF_DIR or group not in LATER_KEYS]
            has_files = "." not in group and any(any((folder / group).glob("*.yaml")) for folder in folders)
            self._is_group[group] = group in GROUPS or (has_files and (group in LATER_KEYS or group not in all_keys()))
        return self._is_group[group]

    def options(self, group: str) -> list[str]:
        """Returns the names of the group's options. Only a suite may end in .yml, since Hydra reads the others."""
        group = group.partition("@")[0]
        hydra_options = self.hydra.config_loader.get_group_options(group, results_filter=ObjectType.CONFIG)
        suffixes = _SUFFIXES if group == "suite" else (".yaml",)
        files = (path for folder in self.folders for path in (folder / group).glob("*") if path.suffix in suffixes)
        return sorted({name for name in hydra_options if "." not in name} | {path.stem for path in files})

    def file(self, group: str, option: str) -> Path | None:
        paths = (folder / group / f"{option}{suffix}" for folder in self.folders for suffix in _SUFFIXES)
        return next((path for path in paths if path.is_file()), None)

    def overrides(self, choices: dict[str, str]) -> list[str]:
        """Returns all the overrides that Hydra is given for this choice."""
        return [*self.hydra_overrides, *_as_overrides(choices)]

    def _start_hydra(self, added_folders: list[Path]) -> None:
        """Starts Hydra with the user's folders before ours, so that a new built-in file never hides one of theirs."""
        for folder in added_folders:
            _refuse_reserved_names(folder)
        self._user_folders += added_folders
        self._is_group: dict[str, bool] = {}
        primary = self._primary_folder
        self.folders = [folder for folder in (primary, *self._user_folders, CONF_DIR) if folder]
        search_path = create_config_search_path(str(primary or CONF_DIR))
        for folder in [*self._user_folders, CONF_DIR] if primary else self._user_folders:
            before = SearchPathQuery(provider="schema" if primary else "main")
            search_path.prepend("tensorbench" if folder == CONF_DIR else "command-line", f"file://{folder}", before)
        version.setbase("1.3")
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2(task_name="tensorbench", config_search_path=search_path)

    def _load(self, choices: dict[str, str]) -> DictConfig:
        for key, option in choices.items():
            self._check_user_file(f"{key.lstrip('+~').partition('@')[0]}/{option}")
        return self.hydra.config_loader.load_configuration(self.config_name, self.overrides(choices), RunMode.RUN)

    def _check_user_file(self, name: str) -> None:
        """Reads a user's file before Hydra does, so that it gets the same messages and size limits as a suite."""
        path = self.file("", name.removesuffix(".yaml"))
        root = yaml_file.read_nodes(path) if path and not path.is_relative_to(CONF_DIR) else None
        if path and isinstance(root, yaml.MappingNode):
            yaml_file.entries(path, root)  # refuses a duplicate key


def _as_overrides(choices: dict[str, str]) -> list[str]:
    return [key if key.startswith("~") else f"{key}={hydra_literal(option)}" for key, option in choices.items()]


def _as_tree(config: DictConfig) -> Tree:
    """Returns the config as a tree, with the chosen options under `workload.name` and so on, and under `suite`."""
    tree: Any = OmegaConf.to_container(config)
    choices = tree["hydra"]["runtime"]["choices"]
    for group in GROUPS:
        if not isinstance(tree.get(group), dict) or not choices.get(group):
            remedy = f"Start your config with `defaults: [config, _self_]`, and choose it by {group}=."
            raise UsageError(f"no {group} is chosen. {remedy}")
        tree[group]["name"] = choices[group]
    tree["suite"] = choices.get("suite")
    return tree


def _folder(flag: str, path: str | None) -> Path | None:
    folder = None if path is None else Path(os.path.expanduser(path)).resolve()
    if folder and not folder.is_dir():
        raise UsageError(f"{flag} {path}: there is no such folder.")
    return folder


def _refuse_reserved_names(folder: Path) -> None:
    for path in (folder / f"{name}{suffix}" for name in _RESERVED_FILES for suffix in _SUFFIXES):
        if folder != CONF_DIR and path.exists():
            raise UsageError(f"{path} has the name of a built-in file. Rename it, say to my_{path.name}.")
