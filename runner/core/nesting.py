"""Walks through the tuples, lists, dicts and dataclasses in which the user's code may pass and return its arrays."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any


def leaves(output: Any) -> Iterator[Any]:
    """Yields everything that is not itself a container, and is not None."""
    # A subclass's own methods are bypassed, because they could put off the work that is being timed until now.
    if isinstance(output, dict):
        output = [value for _, value in sorted(dict.items(output), key=lambda item: str(item[0]))]
    elif hasattr(type(output), "__dataclass_fields__"):
        output = [getattr(output, name) for name in output.__dataclass_fields__]
    if isinstance(output, tuple | list):
        for item in (tuple if isinstance(output, tuple) else list).__iter__(output):  # type: ignore[arg-type]
            yield from leaves(item)
    elif output is not None:
        yield output


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Returns new containers of the same kinds, with `change` applied to everything in them."""
    if isinstance(value, dict):
        mapping = copy.copy(value)
        mapping.update({key: mapped(item, change) for key, item in value.items()})
        return mapping
    if type(value) in (list, tuple):
        return type(value)(mapped(item, change) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(mapped(item, change) for item in value)
    if hasattr(type(value), "__dataclass_fields__"):
        record = copy.copy(value)
        for name in filter(partial(hasattr, value), value.__dataclass_fields__):
            object.__setattr__(record, name, mapped(getattr(value, name), change))  # it may be frozen
        return record
    return change(value)
