"""The inside of tensorbench. Only the names in `__all__` are public, and `import tensorbench` has them too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.workloads.computation import Array, Ops, Shapes, Workload

__all__ = ["Array", "Ops", "Shapes", "Workload"]


def __getattr__(name: str) -> Any:
    # Late, because it imports NumPy, which most subcommands never need.
    if name in __all__:
        from runner.workloads import computation

        return getattr(computation, name)
    raise AttributeError(f"module 'runner' has no attribute {name!r}")
