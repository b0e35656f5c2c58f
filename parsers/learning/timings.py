"""The durations among a round's numbers, such as `data_time=0.21` or `fwd 48 ms`."""

import re
from collections.abc import Sequence

from parsers.learning import hints
from parsers.learning.templates import Column, Table
from parsers.lines import Timing

_UNIT = re.compile(r" ?(ms|s|secs?|seconds)\b(?!/(?!it|step|batch))")
_UNIT_IN_LABEL = re.compile(r"[_(\[ ](ms|s|secs?)[)\]]?\W*$")
_LABEL = re.compile(r"[^\W\d][\w/-]*(?: time)?(?=(?: per \w+)?(?: ?[(\[]\w+[)\]])?\W*$)")


def timings_in(table: Table) -> list[Sequence[Timing]]:
    """For each of its rows."""
    timed = [found for column in table.columns if (found := _timed(column))]
    return [
        [Timing(label, values[row] * scale, bool(hints.WAITING.search(label))) for label, values, scale in timed] or ()
        for row in range(len(table.rows))
    ]


def _timed(column: Column) -> tuple[str, Sequence[float], float] | None:
    before = column.before[-60:].lower()
    label, unit = _LABEL.search(before), _UNIT.match(column.after) or _UNIT_IN_LABEL.search(before)
    if label is None or hints.RUNNING_TOTAL.search(label[0]) or not (unit or hints.DURATION.search(label[0])):
        return None
    values = column.decimals or column.integers or ()
    is_rate = re.search(r"/s|per_s", label[0])
    return None if is_rate or len(values) < len(column.table.rows) else (label[0], values, _scale(unit))


def _scale(unit: re.Match[str] | None) -> float:
    return 0.001 if unit and unit[1] == "ms" else 1
