"""python hf_prefill.py CONFIG.yaml TOKENS prints the seconds of a Hugging Face model's prefill, with random weights."""

import sys
import time
from pathlib import Path
from statistics import median

import torch
import yaml
from transformers import AutoConfig, AutoModelForCausalLM

config = AutoConfig.for_model(**yaml.safe_load(Path(sys.argv[1]).read_text()))
model, times = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval(), []
tokens = torch.randint(config.vocab_size, (1, int(sys.argv[2])))
with torch.no_grad():
    for _ in range(4):
        start = time.perf_counter()
        model(tokens)
        times.append(time.perf_counter() - start)
print(median(times[1:]))
