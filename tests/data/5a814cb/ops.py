import os
import time

import numpy as np


def double(size, dtype):
    assert size != 2 or not os.path.exists("trouble"), "made to fail"
    if size == 3 and os.path.exists("trouble"):
        os.rename("trouble", "hanging")
        time.sleep(600)
    return plain(size, dtype, times=lambda x: x * 2)


def plain(size, dtype, times=lambda x: x + x):
    x = np.random.rand(size).astype(dtype)
    return lambda: times(x)
