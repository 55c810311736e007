"""plain_profile.py FOLDER NAME BATCH: loads a model, warms it up, profiles one pass, and prints its operators."""

import importlib
import sys

import torch

folder, name, batch = sys.argv[1:]
sys.path.append(folder)
published = importlib.import_module("published")
model, inputs = published.model(name).eval(), published.inputs(name, int(batch))
torch.set_grad_enabled(False)
for _ in range(2):
    model(**inputs)
with torch.profiler.profile(record_shapes=True) as profiler:
    model(**inputs)
print(profiler.key_averages(group_by_input_shape=True).table(sort_by="cpu_time_total"))
