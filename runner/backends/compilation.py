"""Holds what a framework's compiler made of a step. Most compilers run what they cannot compile eagerly, in silence."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Compilation:
    graphs: int  # The compiler made this many graphs. With none, the whole step runs eagerly.
    graph_breaks: int = 0  # At this many places in the code, a graph ends and Python takes over.
    gave_up: bool = False  # The compiler left a whole function to run eagerly, and not only one statement.
    cause: str = ""  # This says why something was not compiled, if that is known.
    remedy: str = ""  # This sentence tells the user what to do about the cause.
