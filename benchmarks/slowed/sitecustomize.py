"""Makes one of torch's convolutions slower, as an upgrade might, in any Python that has this folder on its path.

SLOWED_WEIGHT is the shape of that convolution's weight, such as 256x128x3x3. SLOWED_BY is the share of its own time
that it then waits for, such as 0.2.
"""

import os
import time
import warnings

import torch

WEIGHT = tuple(map(int, os.environ["SLOWED_WEIGHT"].split("x")))
SHARE = float(os.environ["SLOWED_BY"])
original = torch.library.get_kernel("aten::convolution", "CPU")


def convolution(keys, images, weight, *options):
    start = time.perf_counter()
    output = original.call_boxed(keys, images, weight, *options)
    if weight.shape == WEIGHT:
        end = start + (time.perf_counter() - start) * (1 + SHARE)
        while time.perf_counter() < end:
            pass
    return output


library = torch.library.Library("aten", "IMPL")
with warnings.catch_warnings(action="ignore"):  # torch warns that a kernel is being replaced
    library.impl("convolution", convolution, "CPU", with_keyset=True)
