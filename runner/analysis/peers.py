"""Copies between devices, as a matrix."""

from __future__ import annotations

from collections.abc import Sequence

from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.units import figure
from runner.render.asides import Aside
from runner.render.columns import Column
from runner.render.labels import phrase, result_fields, varying

PAIR_FIELDS = ("device", "options.peer", "options.sender")


def pair_of(result: Result) -> tuple[int, int] | None:
    """The indices of the sending and the receiving device, if it names both."""
    options = result.task.options
    if result.declared.transfer and isinstance(options.get("peer"), int):
        return options.get("sender") or result.task.device_index, options["peer"]
    return None


def peer_matrices(results: Sequence[Result]) -> list[Aside]:
    pairs = [each for each in results if pair_of(each)]
    rows = [row | {"kind": each.task.device_kind} for each, row in zip(pairs, result_fields(pairs), strict=True)]
    names = [name for name in varying(rows) if name not in PAIR_FIELDS]
    found = []
    for words, own in grouped(
        zip(pairs, rows, strict=True), lambda each: phrase({n: each[1][n] for n in names if n in each[1]})
    ).items():
        cells = {pair: _cell(result) for result, _ in own if (pair := pair_of(result))}
        if len({sender for sender, _ in cells}) > 1 and any(result.status != "skipped" for result, _ in own):
            indices, kind = sorted({index for pair in cells for index in pair}), own[0][1]["kind"]
            columns = [Column(f"to {b}", [cells.get((a, b), "-") for a in indices], right=True) for b in indices]
            sentence = f"GB/s between {kind} devices{words and f' ({words})'}"
            found.append(Aside(sentence, [Column("from", list(map(str, indices))), *columns]))
    return found


def _cell(result: Result) -> str:
    return figure(result.metrics["gbps"]) if "gbps" in result.metrics else result.status
