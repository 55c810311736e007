"""Fills in the points of `suite=llm`. Each names an operator, and gets its shape, label and count from the model."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from runner.config.composition.trees import Tree, assign, resolved
from runner.config.llm_architecture import Architecture, architecture
from runner.config.llm_source import find_config
from runner.config.values.axes import Axis
from runner.config.values.coercion import build, field_types
from runner.core.errors import UsageError
from runner.core.task import Job, flatten

OPERATOR = "llm.operator"  # only the points of suite=llm have this key
_SIZES = {"prefill": ("tokens", "logits"), "decode": ("batch", "context")}  # the keys that matter in each phase


@dataclass(frozen=True)
class LlmConfig:
    operator: str
    model: str = "qwen2.5-0.5b"
    phase: Literal["prefill", "decode"] = "prefill"
    tokens: int = 512
    batch: int = 1
    context: int = 2048
    logits: Literal["all", "last"] = "all"

    def describe(self) -> str:
        if self.phase == "decode":
            return f"decode of a batch of {self.batch} after {self.context} tokens"
        return f"prefill of {self.tokens} tokens with logits for {'all' if self.logits == 'all' else 'the last'}"


class Operator(NamedTuple):
    workload: str
    size: int
    options: dict[str, Any]
    times: int  # how often it runs in one pass of the model


def assign_model(tree: Tree, key: str, value: Any) -> Tree:
    """Works like `assign`, but reads `llm=NAME` as `llm.model=NAME`, so that `llm.tokens` can be set as well."""
    if not isinstance(tree.get("llm") or {}, dict):
        tree = {**tree, "llm": {"model": tree["llm"]}}
    return assign(tree, "llm.model" if key == "llm" and not isinstance(value, dict) else key, value)


def with_operator(tree: Tree, axes: dict[str, Axis]) -> Tree:
    """Returns the point's config with the size and the options of its operator.

    It also sets `llm.part`, which says what the task stands for, or is None if the model has no such operator.
    """
    node = resolved(tree, "llm")
    # A group of the user's own may hold the model's figures beside the suite's keys.
    figures = {key: node[key] for key in node if key not in field_types(LlmConfig)} if "hidden_size" in node else {}
    config = build(LlmConfig, {key: value for key, value in node.items() if key not in figures}, "llm.")
    for key in ("tokens", "batch", "context"):
        if getattr(config, key) < 1:
            raise UsageError(f"llm.{key} must be at least 1, got llm.{key}={getattr(config, key)}.")
    if figures:
        name, model = node.get("model", "llm"), architecture(figures, "llm")
    else:
        name, model = _model(config.model, os.getcwd())
    by_name, is_prefill = operators(model, config), config.phase == "prefill"
    operator = by_name.get(config.operator)
    if operator is None or operator.workload != tree["workload"]["name"]:
        return assign(tree, "llm.part", None)
    for key, value in flatten({"size": operator.size, "workload": operator.options}).items():
        if key in axes:
            raise UsageError(f"suite=llm takes {key} from the model. Set llm.tokens, llm.batch or llm.context instead.")
        tree = assign(tree, key, value)
    if not is_prefill and "measure.cache" not in axes:  # each token reads all the weights, so none stays in the cache
        tree = assign(tree, "measure.cache", "cold")
    # The label names the model and the sizes only if they are swept.
    swept = {key for key, axis in axes.items() if axis.count > 1}
    sizes = [f"{key}={getattr(config, key)}" for key in _SIZES[config.phase] if f"llm.{key}" in swept]
    words = [tree.get("label"), name if swept & {"llm", "llm.model"} else None, config.phase, *sizes]
    part = {
        "pass": f"{name}, {config.describe()}",
        "operator": config.operator,
        "times": operator.times,
        "of": len(by_name),
        "tokens": config.tokens if is_prefill else config.batch,
        "label": " ".join(str(word) for word in words if word),
    }
    if model.quantisation:
        part["pass"] = f"{name} (sized as dense, not as {model.quantisation}), {config.describe()}"
        part["quantisation"] = model.quantisation
    return assign(assign(tree, "llm.part", part), "label", label_of([part]))


def doubts(jobs: list[Job]) -> list[str]:
    """Returns a warning for each quantised model, whose operators run on dense weights here."""
    return [
        f"the model has {part['quantisation']} weights, but suite=llm sizes it as dense, in the task's dtype. Its "
        "quantised kernels will take another time: measure those with workload=module."
        for job in jobs
        for part in job.parts
        if "quantisation" in part
    ]


def label_of(parts: list[dict[str, Any]]) -> str:
    """Returns the label of a task that stands for these parts, such as `prefill q_proj, o_proj`."""
    names: dict[str, dict[str, None]] = {}
    for part in parts:
        names.setdefault(part["label"], {})[part["operator"]] = None
    return ", ".join(f"{label} {', '.join(operators)}" for label, operators in names.items())


def operators(model: Architecture, config: LlmConfig) -> dict[str, Operator]:
    """Returns the operators of one pass of the model, by name."""
    is_prefill, layers, hidden = config.phase == "prefill", model.layers, model.hidden
    batch, queries, keys = (1, config.tokens, config.tokens) if is_prefill else (config.batch, 1, config.context)
    rows, q_width, kv_width = batch * queries, model.heads * model.head_dim, model.kv_heads * model.head_dim

    def projection(inputs: int, outputs: int, times: int = layers, m: int = rows) -> Operator:
        return Operator("mm", outputs, {"m": m, "k": inputs, "matrices": 1}, times)

    def attention(times: int, window: int | None) -> Operator:
        heads = {"heads": model.heads, "kv_heads": model.kv_heads, "head_dim": model.head_dim}
        options = {"batch": batch, **heads, "kv_len": keys, "causal": True}
        return Operator("attention", queries, options | ({"window": window} if window else {}), times)

    sliding_layers = model.sliding_layers if model.window and model.window < keys else 0
    by_name = {
        "embedding": Operator("embedding", hidden, {"rows": rows, "vocab": model.vocab}, 1),
        "norm": Operator("rmsnorm", hidden, {"rows": rows}, 2 * layers + 1),
        "q_proj": projection(hidden, q_width),
        "k_proj": projection(hidden, kv_width),
        "v_proj": projection(hidden, kv_width),
        "attention": attention(layers, model.window if sliding_layers else None),
        "o_proj": projection(q_width, hidden),
        "gate_proj": projection(hidden, model.intermediate),
        "up_proj": projection(hidden, model.intermediate),
        "swiglu": Operator("swiglu", model.intermediate, {"rows": rows}, layers),
        "down_proj": projection(model.intermediate, hidden),
        "lm_head": projection(hidden, model.vocab, 1, rows if config.logits == "all" else batch),
    }
    if 0 < sliding_layers < layers:
        by_name["attention"] = attention(layers - sliding_layers, None)
        by_name["sliding_attention"] = attention(sliding_layers, model.window)
    for name, count in (("q_norm", model.heads), ("k_norm", model.kv_heads)) if model.norms_heads else ():
        by_name[name] = Operator("rmsnorm", model.head_dim, {"rows": rows * count}, layers)
    return by_name


@functools.cache
def _model(given: str, directory: str) -> tuple[str, Architecture]:
    """Returns the name and the figures of the model. It is cached, since every point of the suite asks for them."""
    name, config = find_config(given, directory)
    return name, architecture(config, name)
