"""Reads the figures of a Llama-style model from a Hugging Face config.json."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.core.errors import UsageError

# In these model types, every layer is RMSNorm, attention, RMSNorm and SwiGLU. Those in `_NORMED_HEADS` also normalise
# each head's query and key.
_PLAIN = (
    *("llama", "mistral", "ministral", "ministral3", "qwen2", "qwen2_vl", "qwen2_5_vl"),
    *("phi3", "granite", "smollm3", "internlm2", "internlm3", "yi", "ernie4_5", "glm", "helium", "seed_oss"),
)
_NORMED_HEADS = ("qwen3", "qwen3_vl")
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")

# A nested text_config leaves out the values that are the defaults of its model type.
_LLAMA = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000}
_DEFAULTS = {
    "llama": {**_LLAMA, "intermediate_size": 11008},
    "mistral": {**_LLAMA, "intermediate_size": 14336, "num_key_value_heads": 8},
    "qwen3": {"head_dim": 128},
}
# transformers gives these model types a window of 4,096 keys if their config lacks the key sliding_window.
_DEFAULT_WINDOWS = dict.fromkeys(("mistral", "ministral", "qwen2", "qwen2_vl", "qwen2_5_vl", "qwen3"), 4096)
# In a Qwen, the first max_window_layers layers attend to all keys, and only the later ones slide.
_DEFAULT_FULL_LAYERS = {"qwen2": 28, "qwen3": 28, "qwen2_vl": 80, "qwen2_5_vl": 80}
_LAYER_TYPES = ("full_attention", "attention", "sliding_attention")  # "attention" is an older name of the first


@dataclass(frozen=True)
class Architecture:
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    sliding_layers: int  # this many of the layers attend to a window
    window: int | None  # the most keys that a query sees in those layers
    norms_heads: bool
    quantisation: str | None  # how the checkpoint stores its weights, such as "4-bit awq"


def architecture(whole: dict[str, Any], source: str) -> Architecture:
    """Reads a config, or the language model's config that a multimodal one nests. `source` names it in messages."""
    nested = next((whole[key] for key in ("text_config", "llm_config") if isinstance(whole.get(key), dict)), None)
    config = {key: value for key, value in (nested or whole).items() if value is not None}
    kind = str(config.get("model_type", whole.get("model_type") or "llama")).strip().lower().removesuffix("_text")
    _refuse_other_architectures(config, kind, source)
    if nested:
        config = _DEFAULTS.get(kind, {}) | config
    if kind in _DEFAULT_WINDOWS and "sliding_window" not in (nested or whole):
        config["sliding_window"] = _DEFAULT_WINDOWS[kind]

    def count(key: str, default: float | None = None, least: int = 1) -> int:
        value = config.get(key, default)
        if isinstance(value, str) and value.strip().isdecimal():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value < 2**31 or value % 1:
            given = f"{key}={value!r}" if key in config else f"no {key}"
            raise UsageError(f"{source} has {given}, which must be a whole number from {least}.")
        return int(value)

    hidden, heads = count("hidden_size"), count("num_attention_heads")
    if heads % (kv_heads := count("num_key_value_heads", heads)):
        raise UsageError(f"{source} has num_key_value_heads={kv_heads}, which must divide num_attention_heads={heads}.")
    layers = count("num_hidden_layers")
    if not isinstance(types := config.get("layer_types", []), list) or len(types) not in (0, layers):
        raise UsageError(f"{source} has layer_types that are not a list of num_hidden_layers={layers} names.")
    sliding_layers = _sliding_layers(config, kind, layers, count)
    return Architecture(
        hidden=hidden,
        intermediate=count("intermediate_size"),
        layers=layers,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=count("head_dim", hidden / heads),
        vocab=count("vocab_size", whole.get("vocab_size")),
        sliding_layers=sliding_layers,
        window=count("sliding_window") if sliding_layers else None,
        norms_heads=kind in _NORMED_HEADS,
        quantisation=_quantisation(whole) or _quantisation(config),
    )


def _sliding_layers(config: dict[str, Any], kind: str, layers: int, count: Callable[..., int]) -> int:
    """Returns how many layers attend to a window, by the rules of transformers' config classes."""
    is_on_by_default = not kind.startswith(("qwen", "smollm3"))
    if not config.get("sliding_window") or not config.get("use_sliding_window", is_on_by_default):
        return 0
    if types := config.get("layer_types"):
        return types.count("sliding_attention")
    if kind == "smollm3":  # Only its layers without rotary embeddings slide.
        has_rope = config.get("no_rope_layers")
        return (
            has_rope[:layers].count(0) if isinstance(has_rope, list) else layers // count("no_rope_layer_interval", 4)
        )
    return max(0, layers - count("max_window_layers", _DEFAULT_FULL_LAYERS.get(kind, 0), least=0))


def _quantisation(config: dict[str, Any]) -> str | None:
    """Describes the quantisation that a config declares, such as "4-bit awq", or returns None if it declares none."""
    # Early checkpoints of compressed-tensors use the second key, and those of MLX the third.
    for key in ("quantization_config", "compression_config", "quantization"):
        if settings := config.get(key):
            settings = settings if isinstance(settings, dict) else {"quant_method": settings}
            bits = settings.get("bits") or next((bits for bits in (4, 8) if settings.get(f"load_in_{bits}bit")), None)
            method = str(settings.get("quant_method") or "quantised")
            return f"{bits}-bit {method}" if bits else method
    return None


def _refuse_other_architectures(config: dict[str, Any], kind: str, source: str) -> None:
    names = config.get("architectures")
    name = f"{names[0]} ({kind})" if isinstance(names, list) and names else kind
    activation = config.get("hidden_act", config.get("hidden_activation", "silu"))
    layer_types = config["layer_types"] if isinstance(config.get("layer_types"), list) else []
    if experts := [key for key in _EXPERTS if config.get(key, 1) not in (0, 1)]:
        why = f"a mixture of experts ({experts[0]}={config[experts[0]]})"
    elif str(activation).lower() not in ("silu", "swish", "swiglu"):
        why = f"a model whose activation is {activation}"
    elif others := [name for name in layer_types if name not in _LAYER_TYPES]:
        why = f"a model with layers of the type {others[0]}"
    elif kind not in (*_PLAIN, *_NORMED_HEADS):
        why = "not known to have Llama's layers (if it has, set model_type to llama in a copy)"
    else:
        return
    raise UsageError(f"{source}: {name} is {why}, so suite=llm does not describe it. Measure it with workload=module.")
