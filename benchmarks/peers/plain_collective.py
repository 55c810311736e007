"""A collective as someone would time it by hand. It shares no code with tensorbench.

It reads `OP BYTES` lines, and answers each from two new ranks with the seconds of one iteration on the slower.
"""

import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist


def rank_main(rank: int, store: str, op: str, size_bytes: int) -> None:
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    whole, other, part = torch.zeros(size_bytes // 4), torch.rand(size_bytes // 4), torch.rand(size_bytes // 8)
    step = {
        "all_reduce": lambda: dist.all_reduce(whole),
        "all_gather": lambda: dist.all_gather_single(whole, part),
        "reduce_scatter": lambda: dist.reduce_scatter_single(part, other),
        "broadcast": lambda: dist.broadcast(other, 0),
        "all_to_all": lambda: dist.all_to_all_single(whole, other),
    }[op]

    def loop(count: int) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(count):
            step()
        dist.all_reduce(each_s := torch.tensor((time.perf_counter() - start) / count), dist.ReduceOp.MAX)
        return each_s.item()

    each_s = loop(max(3, int(0.1 / loop(5))))
    each_s = loop(max(3, int(0.1 / each_s)))
    if rank == 0:
        print(each_s, flush=True)


if __name__ == "__main__":
    for line in sys.stdin:
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(2):
                if not os.fork():
                    rank_main(rank, f"{folder}/store", line.split()[0], int(line.split()[1]))
                    os._exit(0)
            if os.wait()[1] or os.wait()[1]:
                sys.exit(1)
