"""python gpu_timers.py WORKLOAD SIZE prints, as JSON, the seconds of a float32 operation by nvbench and by do_bench."""

import json
import sys
import tempfile
from pathlib import Path

import cuda.bench as nvbench
import torch
from script import operation
from triton.testing import do_bench

step = operation(sys.argv[1], int(sys.argv[2]), "cuda")


def on_its_stream(state: nvbench.State) -> None:
    def launched(launch: nvbench.Launch) -> None:
        with torch.cuda.stream(torch.cuda.ExternalStream(launch.get_stream().addressof())):
            step()

    state.exec(launched)


with tempfile.TemporaryDirectory() as folder:
    nvbench.register(on_its_stream)
    nvbench.run_all_benchmarks([sys.argv[0], "--quiet", "--devices", "0", "--json", f"{folder}/times.json"])
    summaries = json.loads(Path(folder, "times.json").read_text())["benchmarks"][0]["states"][0]["summaries"]
means = {
    each["tag"].split("/")[1]: float(each["data"][0]["value"])
    for each in summaries
    if each["tag"].endswith("/time/gpu/mean")
}
print(json.dumps({**means, "do_bench": do_bench(step, return_mode="median") / 1e3}))
