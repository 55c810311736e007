"""Reads the figures of a Llama-style model from a Hugging Face config.json."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.core.errors import UsageError

# In these model types, every layer is RMSNorm, attention, RMSNorm and SwiGLU. Those in `_NORMED_HEADS` also normalise
# each head's query and key.
_PLAIN = (
    *("llama", "mistral", "ministral", "ministral3", "qwen2", "qwen2_vl", "qwen2_5_vl"),
    *("phi3", "granite", "smollm3", "internlm2", "internlm3", "yi"),
)
_NORMED_HEADS = ("qwen3", "qwen3_vl")
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")

# A nested text_config leaves out the values that are the defaults of its model type.
_LLAMA = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000}
_DEFAULTS = {
    "llama": {**_LLAMA, "intermediate_size": 11008},
    "mistral": {**_LLAMA, "intermediate_size": 14336, "num_key_value_heads": 8},
}


@dataclass(frozen=True)
class Architecture:
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    window: int | None  # the most keys that a query sees
    norms_heads: bool


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON ({error}). Give the model's config.json.") from None
    if not isinstance(config, dict):
        raise UsageError(f"{path} holds no mapping. Give the model's config.json.")
    return config


def architecture(whole: dict[str, Any], source: str) -> Architecture:
    """Reads a config, or the language model's config that a multimodal one nests. `source` names it in messages."""
    nested = next((whole[key] for key in ("text_config", "llm_config") if isinstance(whole.get(key), dict)), None)
    config = {key: value for key, value in (nested or whole).items() if value is not None}
    kind = str(config.get("model_type", whole.get("model_type") or "llama")).strip().lower().removesuffix("_text")
    _refuse_other_architectures(config, kind, source)
    if nested:
        config = _DEFAULTS.get(kind, {}) | config

    def count(key: str, default: float | None = None) -> int:
        value = config.get(key, default)
        if isinstance(value, str) and value.strip().isdecimal():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value < 2**31 or value % 1:
            given = f"{key}={value!r}" if key in config else f"no {key}"
            raise UsageError(f"{source} has {given}, which must be a whole number from 1.")
        return int(value)

    hidden, heads = count("hidden_size"), count("num_attention_heads")
    if heads % (kv_heads := count("num_key_value_heads", heads)):
        raise UsageError(f"{source} has num_key_value_heads={kv_heads}, which must divide num_attention_heads={heads}.")
    slides = "sliding_window" in config and config.get("use_sliding_window", not kind.startswith("qwen"))
    return Architecture(
        hidden=hidden,
        intermediate=count("intermediate_size"),
        layers=count("num_hidden_layers"),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=count("head_dim", hidden / heads),
        vocab=count("vocab_size", whole.get("vocab_size")),
        window=count("sliding_window") if slides else None,
        norms_heads=kind in _NORMED_HEADS,
    )


def _refuse_other_architectures(config: dict[str, Any], kind: str, source: str) -> None:
    names = config.get("architectures")
    name = f"{names[0]} ({kind})" if isinstance(names, list) and names else kind
    activation = config.get("hidden_act", config.get("hidden_activation", "silu"))
    if experts := [key for key in _EXPERTS if config.get(key, 1) not in (0, 1)]:
        why = f"a mixture of experts ({experts[0]}={config[experts[0]]})"
    elif str(activation).lower() not in ("silu", "swish", "swiglu"):
        why = f"a model whose activation is {activation}"
    elif kind not in (*_PLAIN, *_NORMED_HEADS):
        why = "not known to have Llama's layers (if it has, set model_type to llama in a copy)"
    else:
        return
    raise UsageError(f"{source}: {name} is {why}, so suite=llm does not describe it. Measure it with workload=module.")
