"""Compiles with `to_static`, and reads from Paddle's private caches what was really compiled."""

from __future__ import annotations

import os
from typing import Any

import paddle

from runner.backends.compilation import Compilation
from runner.backends.ops import Step


class Compiler:
    """Compiles the steps of one task."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._functions: list[Any] = []

    def compiled(self, step: Step) -> Step:
        # By default Paddle runs a graph of fewer than ten operations eagerly.
        os.environ.setdefault("MIN_GRAPH_SIZE", "1")
        os.environ.setdefault("SOT_COLLECT_INFO", "breakgraph_reason")

        # `to_static` accepts no lambda, partial or *args.
        def iteration(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            return step(*args, **kwargs)

        self._functions.append(static := paddle.jit.to_static(iteration, **self._options))
        return lambda *args, **kwargs: static(args, kwargs)

    def compilation(self) -> Compilation | None:
        """Returns None if nothing was given to compile, or if this version of Paddle keeps its records elsewhere."""
        if not self._functions:
            return None
        try:
            translator = paddle.jit.dy2static.program_translator
            is_on = translator.ProgramTranslator().enable_to_static
            full_graphs = [static for static in self._functions if isinstance(static, translator.ASTStaticFunction)]
            graphs = sum(static.get_traced_count() for static in full_graphs) if full_graphs else _partial_graphs()
            causes = _graph_break_causes()
        except (ImportError, AttributeError):
            return None
        if not is_on:
            return Compilation(0, cause="to_static is switched off", remedy="Do not call enable_to_static(False).")
        remedy = "env.SOT_LOG_LEVEL=2 logs what Paddle could not compile."
        return Compilation(graphs, len(causes), cause=next(iter(causes), ""), remedy=remedy)


def _partial_graphs() -> int:
    """Counts the graphs that have run under full_graph=false. The cache also holds some that Paddle did not use."""
    from paddle.jit.sot.symbolic.compile_cache import CompileSIRCache

    return sum(not graph.is_first_call for graph in CompileSIRCache().cache.values())


def _graph_break_causes() -> list[str]:
    """Returns the distinct causes. Paddle records no place for them, and repeats each for every calling function."""
    from paddle.jit.sot.utils import InfoCollector

    causes = [info.reason.reason_str for info in InfoCollector()._e2e_info.get("BreakGraphReasonInfo", [])]
    return list(dict.fromkeys(cause.splitlines()[-1].strip() for cause in causes if cause))
