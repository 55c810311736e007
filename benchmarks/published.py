"""Published models and their inputs, for `workload=module`.

With `tiny`, a model has the same architecture, but is small and has random weights, so it does not need the hub.
"""

import re

import torch
import transformers

SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
WHISPER = {f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in (("layers", 1), ("ffn_dim", 64))}
# Each model's name on the hub, its class, and the config of its tiny version.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "BertModel", SMALL | {"vocab_size": 1000}),
    "distilgpt2": ("distilbert/distilgpt2", "GPT2LMHeadModel", {"n_embd": 48, "n_layer": 2, "vocab_size": 1000}),
    "t5": (
        "google-t5/t5-small",
        "T5ForConditionalGeneration",
        {"d_model": 32, "d_kv": 4, "d_ff": 64, "num_layers": 2, "vocab_size": 1000},
    ),
    "smollm2": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "LlamaForCausalLM",
        SMALL | {"num_key_value_heads": 2, "vocab_size": 1000, "tie_word_embeddings": True},
    ),
    "resnet18": (
        "timm/resnet18.a1_in1k",
        "ResNetForImageClassification",
        {"layer_type": "basic", "embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    ),
    "vit": ("google/vit-base-patch16-224", "ViTForImageClassification", SMALL | {"image_size": 32}),
    "whisper": (
        "openai/whisper-tiny",
        "WhisperForConditionalGeneration",
        WHISPER | {"d_model": 24, "max_source_positions": 16, "vocab_size": 1000, "pad_token_id": 0},
    ),
}


def model(name, tiny=False):
    hub_name, class_name, tiny_config = MODELS[name]
    kind = getattr(transformers, class_name)
    if tiny:
        return kind(kind.config_class(**tiny_config))
    return timm_resnet18(hub_name) if name == "resnet18" else kind.from_pretrained(hub_name, dtype=torch.float32)


def inputs(name, size, tiny=False):
    """Returns a batch of `size` sequences of 128 tokens, or images, or 30 seconds of sound."""
    tokens, side = torch.randint(1, 1000, (size, 16 if tiny else 128)), 32 if tiny else 224
    if name in ("resnet18", "vit"):
        return {"pixel_values": torch.randn(size, 3, side, side)}
    if name == "whisper":
        return {"input_features": torch.randn(size, 80, 32 if tiny else 3000), "decoder_input_ids": tokens[:, :16]}
    text = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    return text | {"decoder_input_ids": tokens[:, :16]} if name == "t5" else text


def timm_resnet18(hub_name):
    """Loads timm's weights into the same network in transformers. timm itself needs a matching build of torchvision."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    parts = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}
    renames = {
        r"^(conv|bn)1": lambda m: f"resnet.embedder.embedder.{parts[m[1]]}",
        r"^layer(\d)\.": lambda m: f"resnet.encoder.stages.{int(m[1]) - 1}.layers.",
        r"(conv|bn)(\d)": lambda m: f"layer.{int(m[2]) - 1}.{parts[m[1]]}",
        r"downsample\.(\d)": lambda m: f"shortcut.{parts[m[1]]}",
        r"^fc": "classifier.1",
    }
    weights = load_file(hf_hub_download(hub_name, "model.safetensors"))
    for old, new in renames.items():
        weights = {re.sub(old, new, key): value for key, value in weights.items()}
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2, 2, 2, 2], "num_labels": 1000}
    network = transformers.ResNetForImageClassification(transformers.ResNetConfig(layer_type="basic", **sizes))
    network.load_state_dict(weights)
    return network
