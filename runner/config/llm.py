"""`suite=llm`: gives a point that names one of a model's operators that operator's shape, label and count."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from runner.backends.catalog import CONF_DIR
from runner.config.composition.trees import Tree, assign, resolved
from runner.config.llm_architecture import Architecture, architecture, read_config
from runner.config.values.axes import Axis
from runner.config.values.coercion import build, field_types
from runner.config.values.spellings import choose
from runner.core.errors import UsageError, suggest

OPERATOR = "llm.operator"  # a point that has this key is the suite's
_SIZES = {"prefill": ("tokens", "logits"), "decode": ("batch", "context")}


@dataclass(frozen=True)
class LlmConfig:
    operator: str
    model: str = "qwen2.5-0.5b"
    phase: Literal["prefill", "decode"] = "prefill"
    tokens: int = 512
    batch: int = 1
    context: int = 2048
    logits: Literal["all", "last"] = "all"


class Operator(NamedTuple):
    workload: str
    size: int
    options: dict[str, Any]
    times: int  # in one pass


def assign_model(tree: Tree, key: str, value: Any) -> Tree:
    """`llm=NAME` is `llm.model=NAME`, so that it can stand beside `llm.tokens`."""
    if not isinstance(tree.get("llm") or {}, dict):
        tree = {**tree, "llm": {"model": tree["llm"]}}
    return assign(tree, "llm.model" if key == "llm" and not isinstance(value, dict) else key, value)


def with_operator(tree: Tree, axes: dict[str, Axis]) -> Tree:
    """Its `llm.part` says what the task stands for. That is None if the model has no such operator."""
    node = resolved(tree, "llm")
    # A group of the user's own may hold the model's figures itself.
    own = (
        {key: value for key, value in node.items() if key not in field_types(LlmConfig)}
        if "hidden_size" in node
        else {}
    )
    config = build(LlmConfig, {key: value for key, value in node.items() if key not in own}, "llm.")
    for key in (key for key in ("tokens", "batch", "context") if getattr(config, key) < 1):
        raise UsageError(f"llm.{key} must be at least 1, got llm.{key}={getattr(config, key)}.")
    name, model = (node.get("model", "llm"), architecture(own, "llm")) if own else _model(config.model, os.getcwd())
    found, prefills = operators(model, config), config.phase == "prefill"
    if model.window and model.window < (keys := config.tokens if prefills else config.context):
        raise UsageError(
            f"{name} has a sliding window of {model.window} keys, which workload=attention has not. "
            f"Set llm.{'tokens' if prefills else 'context'} to at most that, not {keys}."
        )
    operator = found.get(config.operator)
    if operator is None or operator.workload != tree["workload"]["name"]:
        return assign(tree, "llm.part", None)
    for key, value in {"size": operator.size, **{f"workload.{k}": v for k, v in operator.options.items()}}.items():
        if key in axes:
            raise UsageError(f"suite=llm takes {key} from the model. Set llm.tokens, llm.batch or llm.context instead.")
        tree = assign(tree, key, value)
    if not prefills and "measure.cache" not in axes:  # a whole model's weights pass through it for each token
        tree = assign(tree, "measure.cache", "cold")
    swept = {key for key, axis in axes.items() if axis.count > 1}
    sizes = [f"{key}={getattr(config, key)}" for key in _SIZES[config.phase] if f"llm.{key}" in swept]
    words = [tree.get("label"), swept & {"llm", "llm.model"} and name, config.phase, *sizes]
    how = (
        f"prefill of {config.tokens} tokens with logits for {'all' if config.logits == 'all' else 'the last'}"
        if prefills
        else f"decode of a batch of {config.batch} after {config.context} tokens"
    )
    tokens = config.tokens if prefills else config.batch
    part = {
        "pass": f"{name}, {how}",
        "operator": config.operator,
        "times": operator.times,
        "of": len(found),
        "tokens": tokens,
    }
    part["label"] = " ".join(map(str, filter(None, words)))
    return assign(assign(tree, "llm.part", part), "label", label_of([part]))


def label_of(parts: list[dict[str, Any]]) -> str:
    """Such as `prefill q_proj, o_proj`."""
    names: dict[str, dict[str, None]] = {}
    for part in parts:
        names.setdefault(part["label"], {})[part["operator"]] = None
    return ", ".join(f"{label} {', '.join(operators)}" for label, operators in names.items())


def operators(model: Architecture, config: LlmConfig) -> dict[str, Operator]:
    prefills, layers, hidden = config.phase == "prefill", model.layers, model.hidden
    batch, queries, keys = (1, config.tokens, config.tokens) if prefills else (config.batch, 1, config.context)
    rows, q_width, kv_width = batch * queries, model.heads * model.head_dim, model.kv_heads * model.head_dim

    def projection(inputs: int, outputs: int, times: int = layers, m: int = rows) -> Operator:
        return Operator("mm", outputs, {"m": m, "k": inputs, "matrices": 1}, times)

    heads = {"heads": model.heads, "kv_heads": model.kv_heads, "head_dim": model.head_dim}
    found = {
        "embedding": Operator("embedding", hidden, {"rows": rows, "vocab": model.vocab}, 1),
        "norm": Operator("rmsnorm", hidden, {"rows": rows}, 2 * layers + 1),
        "q_proj": projection(hidden, q_width),
        "k_proj": projection(hidden, kv_width),
        "v_proj": projection(hidden, kv_width),
        "attention": Operator("attention", queries, {"batch": batch, **heads, "kv_len": keys, "causal": True}, layers),
        "o_proj": projection(q_width, hidden),
        "gate_proj": projection(hidden, model.intermediate),
        "up_proj": projection(hidden, model.intermediate),
        "swiglu": Operator("swiglu", model.intermediate, {"rows": rows}, layers),
        "down_proj": projection(model.intermediate, hidden),
        "lm_head": projection(hidden, model.vocab, 1, rows if config.logits == "all" else batch),
    }
    for name, count in (("q_norm", model.heads), ("k_norm", model.kv_heads)) if model.norms_heads else ():
        found[name] = Operator("rmsnorm", model.head_dim, {"rows": rows * count}, layers)
    return found


@functools.cache
def _model(given: str, directory: str) -> tuple[str, Architecture]:
    known = {file.stem: file for file in (CONF_DIR / "llm").glob("*.yaml")}
    if name := choose(given, known):
        return name, architecture(yaml.safe_load(known[name].read_bytes()), name)
    path = Path(directory, os.path.expanduser(given))
    if not os.path.exists(path):
        raise UsageError(f"llm={given} is no built-in model, nor the path of a config.json. {suggest(given, known)}")
    return given, architecture(read_config(path / "config.json" if path.is_dir() else path), given)
