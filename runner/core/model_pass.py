"""Finds the passes of models that some jobs, or their results, add up to.

An element of a job's `parts` says that its task is one operator of a model, and how often that runs in a pass.
config/llm.py and config/model_parts.py write them, and docs/results.md lists their fields.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.same_work import ranking_key
from runner.core.task import Job, field_values, flatten

T = TypeVar("T", Job, Result)
# What holds for a whole pass, such as its framework. `env` and `compile` are each one value, a tuple of their items.
Conditions = dict[str, Hashable]


@dataclass(frozen=True)
class Use(Generic[T]):
    """One operator of a pass, with a job or result that measures it. Operators of equal shapes share one."""

    item: T
    part: dict[str, Any]

    @property
    def operator(self) -> Hashable:
        """Is equal for the uses that are different ways of running one operator, such as two layouts."""
        if "block" not in self.part:
            return self.part["operator"]
        return self.part["block"], ranking_key(self.item.task, self.item.declared)

    @property
    def conditions(self) -> Conditions:
        """Leaves out the fields that say which operator it is, and those that the operator's own block has fixed."""
        item, fields = self.item, field_values(self.item.task)
        fields.update(host=item.node, side=item.side, sweep=getattr(item, "sweep", None))
        own: list[str] = self.part.get("own", [])
        for name in ("env", "compile"):
            items = flatten(fields[name], f"{name}.").items()
            fields[name] = tuple(sorted((key, str(value)) for key, value in items if key not in own))
        left_out = {"workload", "size", "options", *own, *(["compile"] if "mode" in own else [])}
        return {name: value for name, value in fields.items() if name not in left_out} | self.part.get("swept", {})


@dataclass(frozen=True, eq=False)
class ModelPass(Generic[T]):
    """One pass of a model under one set of conditions."""

    name: str
    conditions: Conditions
    operators: list[list[Use[T]]]  # an operator has several uses if a setting is swept, and then its fastest counts

    @property
    def uses(self) -> list[Use[T]]:
        return [use for uses in self.operators for use in uses]

    @property
    def absent(self) -> int:
        """Counts the model's operators that have no task here, as when `workload=` has picked only some blocks."""
        present = {use.part.get("block", use.part["operator"]) for use in self.uses}
        return max(0, self.uses[0].part["of"] - len(present))

    @property
    def size(self) -> int:
        """Counts all of the model's operators."""
        return len(self.operators) + self.absent


def model_passes(items: Sequence[T]) -> list[ModelPass[T]]:
    """Returns each pass of each model, such as prefill, once for each framework, device, dtype and so on."""
    passes = []
    all_uses = [Use(item, part) for item in items for part in item.parts]
    for name, uses in grouped(all_uses, lambda use: use.part["pass"]).items():
        described = [(use, use.conditions) for use in uses]
        for conditions in _combined([own for _, own in described]):
            members = [use for use, own in described if own.items() <= conditions.items()]
            passes.append(ModelPass(name, conditions, list(grouped(members, lambda use: use.operator).values())))
    return passes


def _combined(partial: list[Conditions]) -> list[Conditions]:
    """Joins the conditions that agree wherever both have a value.

    An operator whose block fixes its dtype has no condition on the dtype, so it belongs to the pass of every dtype.
    """
    distinct = {frozenset(conditions.items()): conditions for conditions in partial}.values()
    whole: list[Conditions] = [{}]
    for alike in grouped(distinct, frozenset).values():
        joined = [old | new for old in whole for new in alike if old | new == new | old]
        whole = joined + [rest for rest in whole + alike if not any(rest.items() <= both.items() for both in joined)]
    return whole
