"""All that is used of torch's private interface. Each piece has a fallback, for a version that lacks it."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

try:
    from torch.utils._python_dispatch import TorchDispatchMode as _Mode
    from torch.utils.flop_counter import flop_registry
except ImportError:
    _Mode, flop_registry = object, {}

# Operations that do little for each element, beyond those that torch tags as pointwise.
_LIGHT = re.compile(
    r"norm$|norm_|softmax|pool|embedding|dropout|bernoulli|copy|clone|cat$|stack|pad|view|split|index|gather|scatter|"
    r"upsample|sum|mean|var|std|max|min|all$|any$|fill|full|empty|zero|ones|arange|tri[lu]|repeat|where|lift|scalar|"
    r"hard|mish|glu|elu|loss|diff|flip|roll|detach|_to_"
)


class _FlopCounter(_Mode):
    """The formulas of FlopCounterMode without the mode itself, which takes two seconds to import the compiler."""

    def __init__(self) -> None:
        super().__init__()
        self.flops = self.other_elements = 0
        self.unknown: set[str] = set()  # operations that have no formula and may be heavy
        # torch has no formula for its fused attention on the CPU, though it is the same sum as on a GPU.
        aten = torch.ops.aten
        flash = "_scaled_dot_product_flash_attention"
        fused = {
            getattr(aten, f"{flash}_for_cpu{end}"): flop_registry[getattr(aten, flash + end)]
            for end in ("", "_backward")
        }
        self._formulas = {**fused, **flop_registry}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **(kwargs or {}))
        if formula := self._formulas.get(func.overloadpacket):
            named = {name: value for name, value in (kwargs or {}).items() if name != "out"}
            self.flops += formula(*args, **named, out_val=out)
        elif not func.is_view:
            if torch.Tag.pointwise not in func.tags and not _LIGHT.search(name := func.overloadpacket.__name__):
                self.unknown.add(name)
            self.other_elements += max((x.numel() for x in (*args, out) if isinstance(x, torch.Tensor)), default=0)
        return out


def flop_counter(despite_compiler: bool = False) -> _FlopCounter | None:
    """None too once the compiler is loaded: a user's function may compile on its own, or not bear being watched."""
    with contextlib.suppress(AttributeError, KeyError):
        return None if "torch._dynamo" in sys.modules and not despite_compiler else _FlopCounter()
    return None


def prepare_autograd(compiled: bool) -> None:
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("torch.fx.experimental.symbolic_shapes")  # the first backward pass would, slowly
        if compiled:  # a compiled backward pass that writes over its activations cannot be repeated
            importlib.import_module("torch._functorch.config").donated_buffer = False  # type: ignore[attr-defined]


def host_tensor_bytes(run: Callable[[], Any]) -> int | None:
    """Through the old profiler, which starts at once. The new one takes two seconds to import the compiler."""
    autograd = torch.autograd
    try:
        options = (False, True, False, False, False, torch._C._profiler._ExperimentalConfig())  # only memory
        autograd._enable_profiler_legacy(autograd.ProfilerConfig(autograd.ProfilerState.CPU, *options))
    except (AttributeError, TypeError, RuntimeError):
        return None
    try:
        run()
    finally:
        threads = autograd._disable_profiler_legacy()
    changes = sorted(
        (each.start_us(), n, each.cpu_memory_usage()) for events in threads for n, each in enumerate(events)
    )
    sizes = [size for _, _, size in changes]
    # A Python number is briefly wrapped in a tensor of its own.
    return max(0, sum(sizes), *itertools.accumulate(size for size in sizes if abs(size) > 8))


def release_cuda_extras() -> None:
    """cuBLAS's workspace, and the pinned host memory that is kept for reuse."""
    for name in ("_cuda_clearCublasWorkspaces", "_host_emptyCache"):
        getattr(torch._C, name, lambda: None)()


def int8_matmul() -> Callable[..., Any] | None:
    return getattr(torch, "_int_mm", None)


def float8_matmul(device: Any) -> Callable[..., Any] | None:
    one = torch.ones((), device=device)
    multiply = getattr(torch, "_scaled_mm", None)
    return multiply and partial(multiply, scale_a=one, scale_b=one, out_dtype=torch.float32)


def spinner(module: Any) -> Callable[[], Any] | None:
    """Keeps a GPU busy without touching memory, so that the caches stay as they are."""
    return partial(module._sleep, 10**6) if hasattr(module, "_sleep") else None
