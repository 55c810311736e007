"""What the user's code takes and returns may hold its arrays in tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any


def leaves(output: Any) -> Iterator[Any]:
    """What an output holds, through tuples, lists, dicts and dataclasses."""
    # Not through a subclass's own methods, which could do the work only now.
    if isinstance(output, dict):
        output = [value for _, value in sorted(dict.items(output), key=lambda item: str(item[0]))]
    elif hasattr(type(output), "__dataclass_fields__"):
        output = [getattr(output, name) for name in output.__dataclass_fields__]
    if isinstance(output, tuple | list):
        for each in (tuple if isinstance(output, tuple) else list).__iter__(output):  # type: ignore[arg-type]
            yield from leaves(each)
    elif output is not None:
        yield output


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same tuples, lists, dicts and dataclasses, new, around the changed contents."""
    if isinstance(value, dict):
        mapping = copy.copy(value)
        mapping.update({key: mapped(each, change) for key, each in value.items()})
        return mapping
    if type(value) in (list, tuple):
        return type(value)(mapped(each, change) for each in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(mapped(each, change) for each in value)
    if hasattr(type(value), "__dataclass_fields__"):
        record = copy.copy(value)
        for name in filter(partial(hasattr, value), value.__dataclass_fields__):
            object.__setattr__(record, name, mapped(getattr(value, name), change))  # it may be frozen
        return record
    return change(value)
