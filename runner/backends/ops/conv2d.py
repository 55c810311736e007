"""Implements `ops.conv2d`.

A format names an array's axes in order. An image has n (batch), c (channels), h and w. A weight has o (output
channels), i (input channels in one group), h and w.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from runner.backends.ops import Array, Ops
from runner.core.errors import UsageError

MEMORY_FORMATS, WEIGHT_FORMATS = ("nchw", "nhwc"), ("oihw", "ohwi", "hwio")
# These frameworks' own layers store the weight so for nhwc images. In every other case it is oihw.
_NHWC_WEIGHT_FORMATS = {"torch": "ohwi", "tinygrad": "ohwi", "jax": "hwio", "numpy": "hwio"}
# These permutations bring each format into the order nchw or oihw.
_AXES = {"nchw": (0, 1, 2, 3), "nhwc": (0, 3, 1, 2), "oihw": (0, 1, 2, 3), "ohwi": (0, 3, 1, 2), "hwio": (3, 2, 0, 1)}
MAX_PATCH_ELEMENTS = 2**21  # NumPy unfolds about this much of the input at a time.


def conv2d(
    ops: Ops,
    x: Array,
    weight: Array,
    stride: int = 1,
    padding: int = 0,
    groups: int = 1,
    memory_format: str = "nchw",
    weight_format: str = "oihw",
) -> Array:
    """Convolves a batch of images as a neural network does: the kernel is not flipped, and the padding is zeros.

    `memory_format` is that of `x` and of the output.
    """
    if memory_format not in MEMORY_FORMATS or weight_format not in WEIGHT_FORMATS:
        known = f"a memory_format of {' or '.join(MEMORY_FORMATS)}, and a weight_format of {', '.join(WEIGHT_FORMATS)}"
        raise UsageError(f"ops.conv2d takes {known}. It got {memory_format} and {weight_format}.")
    return ops._conv2d(x, weight, stride, padding, groups, memory_format, weight_format)


def usual_weight_format(ops: Ops, memory_format: str) -> str:
    """Returns the format in which this framework's users keep the weight, for images in the given format."""
    framework = ops.library.__name__ if hasattr(ops, "library") else ""
    return _NHWC_WEIGHT_FORMATS.get(framework, "oihw") if memory_format == "nhwc" else "oihw"


def on_torch(ops: Ops, x: Array, weight: Array, stride: int, padding: int, groups: int, *formats: str) -> Array:
    # The permutations copy nothing. They give the tensors the strides of torch.channels_last.
    (memory_format, weight_format), convolve = formats, ops.library.conv2d
    weight = weight if weight_format == "oihw" else weight.permute(_AXES[weight_format])
    if memory_format == "nchw":
        return convolve(x, weight, None, stride, padding, 1, groups)
    return convolve(x.permute(0, 3, 1, 2), weight, None, stride, padding, 1, groups).permute(0, 2, 3, 1)


def on_paddle(ops: Ops, x: Array, weight: Array, stride: int, padding: int, groups: int, *formats: str) -> Array:
    memory_format, weight_format = formats
    weight = weight if weight_format == "oihw" else weight.transpose(_AXES[weight_format])
    return ops.library.nn.functional.conv2d(x, weight, None, stride, padding, 1, groups, memory_format.upper())


def on_tinygrad(ops: Ops, x: Array, weight: Array, stride: int, padding: int, groups: int, *formats: str) -> Array:
    # The permutations are lazy, and only change how the convolution's kernel indexes its arrays.
    memory_format, weight_format = formats
    weight = weight if weight_format == "oihw" else weight.permute(_AXES[weight_format])
    if memory_format == "nchw":
        return x.conv2d(weight, None, groups, stride, 1, padding)
    return x.permute(0, 3, 1, 2).conv2d(weight, None, groups, stride, 1, padding).permute(0, 2, 3, 1).contiguous()


def on_jax(ops: Ops, x: Array, weight: Array, stride: int, padding: int, groups: int, *formats: str) -> Array:
    image_axes, weight_axes = (name.upper() for name in formats)
    return ops.library.lax.conv_general_dilated(
        x,
        weight,
        (stride, stride),
        ((padding, padding), (padding, padding)),
        dimension_numbers=(image_axes, weight_axes, image_axes),
        feature_group_count=groups,
    )


def on_numpy(ops: Ops, x: Array, weight: Array, stride: int, padding: int, groups: int, *formats: str) -> Array:
    """Unfolds the input into a matrix of patches (im2col), and multiplies that by the weight, a block at a time."""
    memory_format, weight_format = formats
    if padding:
        x = np.pad(x, [(padding, padding) if axis in "hw" else (0, 0) for axis in memory_format])
    # From here on the axes are in the order nchw and oihw, whatever their order in memory is.
    x, weight = x.transpose(_AXES[memory_format]), weight.transpose(_AXES[weight_format])
    patches = sliding_window_view(x, weight.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
    batch, _, height, width = patches.shape[:4]
    sides = {"n": batch, "c": len(weight), "h": height, "w": width}
    stored = np.empty([sides[axis] for axis in memory_format], np.result_type(x, weight))
    output = stored.transpose(_AXES[memory_format])
    multiply = _multiply_channels_first if memory_format == "nchw" else _multiply_channels_last
    images = max(1, MAX_PATCH_ELEMENTS // patches[0].size)
    rows = max(1, MAX_PATCH_ELEMENTS // patches[0, :, 0].size)
    for image in range(0, batch, images):
        for row in range(0, height, rows):
            block = np.s_[image : image + images, :, row : row + rows]
            output[block] = multiply(patches[block], weight, groups)
    return stored


def _multiply_channels_first(patches: np.ndarray, weight: np.ndarray, groups: int) -> np.ndarray:
    """Multiplies patches of n × c × h × w × kernel height × kernel width, whose pixels are adjacent in memory."""
    batch, _, height, width = patches.shape[:4]
    columns = patches.transpose(0, 1, 4, 5, 2, 3).reshape(batch, groups, -1, height * width)
    return (weight.reshape(groups, len(weight) // groups, -1) @ columns).reshape(batch, -1, height, width)


def _multiply_channels_last(patches: np.ndarray, weight: np.ndarray, groups: int) -> np.ndarray:
    """Does the same for patches whose channels are adjacent in memory."""
    batch, channels, height, width, *kernel = patches.shape
    if groups == channels == len(weight):  # Gathering each channel's matrix would take several times as long as this.
        return np.einsum("nchwij,cij->nchw", patches, weight[:, 0], dtype=np.result_type(weight, np.float32))
    grouped = patches.reshape(batch, groups, -1, height, width, *kernel)
    rows = grouped.transpose(1, 0, 3, 4, 5, 6, 2).reshape(groups, batch * height * width, -1)
    matrices = weight.transpose(2, 3, 1, 0).reshape(-1, groups, len(weight) // groups).swapaxes(0, 1)
    return (rows @ matrices).swapaxes(0, 1).reshape(batch, height, width, -1).transpose(0, 3, 1, 2)
