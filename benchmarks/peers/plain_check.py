"""What a kernel's author would write by hand: make the inputs, time the function, and compare it with the reference."""

import runpy
import sys
import time

import torch

ops, (function, size) = runpy.run_path(sys.argv[1]), sys.argv[2:]
x = ops["vector"](int(size))
ops[function](x)
start = time.perf_counter()
for _ in range(5):
    output = ops[function](x)
print((time.perf_counter() - start) / 5)
try:
    torch.testing.assert_close(output, ops["doubled"](x))
except AssertionError as error:
    print(error)
