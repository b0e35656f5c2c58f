"""The geometry of the Plotly swimlane.

The browser turns it into traces (static/js/figure.js), because it alone knows the theme, the width and which rows
are open. Rows inside a fold are sent when they are asked for, which keeps the page of a huge job small.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from app.render.contrast import has_something_to_compare
from app.render.quoting import printable
from app.render.swimlane.axes import Axis, collective_axes, story_axes
from app.render.swimlane.band import Band
from app.render.swimlane.drawing import Drawing, Json
from app.render.swimlane.folding import Row, fold, folded_rows
from app.render.swimlane.spans import with_the_job
from app.report import Attempt, Lane
from app.wording import counted, duration


class Figure:
    def __init__(self, attempt: Attempt, attempts: Sequence[Attempt] = ()) -> None:
        self._attempt, self._band = attempt, Band(attempt, attempts)
        self.rows = fold(attempt)
        shown = [lane for row in self.rows for lane in row.lanes]
        self.axes: list[Axis] = [*story_axes(attempt, shown, self._band.left), *collective_axes(shown)]
        self._tints = _tints(attempt.lanes)

    def outline(self, unfolded: bool) -> Json:
        return {
            "axes": [_axis(axis) for axis in self.axes],
            "left": self._band.left,
            "rows": [*self._band.rows(self.axes), *map(self._row, self.rows)],
            "children": self._children(lambda _: unfolded),
        }

    def way_to_row(self, key: str) -> Json:
        """The children of that row and of all above it, by parent."""
        return self._children(lambda row: f"{key}.".startswith(f"{row.key}."))

    def way_to_rank(self, rank: int) -> Json:
        return self._children(lambda row: any(lane.rank == rank for lane in row.lanes))

    def _children(self, wanted: Callable[[Row], bool]) -> Json:
        return {row.key: [self._row(child) for child in row.children] for row in folded_rows(self.rows, wanted)}

    def _row(self, row: Row) -> Json:
        lane = with_the_job(row.sample, self._attempt)
        if row.mixed:
            lane = Lane("", "rank", "silent", -1, doing="several stories")
        elif len({each.end for each in row.lanes}) > 1:
            lane = replace(lane, moments=[replace(m, label="ended") if m.kind == "exit" else m for m in lane.moments])
        drawing = Drawing().add(lane, {axis.name: axis for axis in self.axes}, tint=self._tints.get(lane.operation, 0))
        return {
            "key": row.key,
            "label": printable(row.heading),
            "where": printable(row.whereabouts),
            "role": lane.role,
            "count": len(row.lanes),
            "sample": None if row.mixed else printable(lane.name),
            "rank": lane.rank if len(row.lanes) == 1 else None,
            "comparable": has_something_to_compare(lane),
        } | drawing.as_json()


def _tints(lanes: Sequence[Lane]) -> dict[str, int]:
    """The operation that most of the blameless waited in comes first. Sizes count only where a culprit's differs."""
    counts = Counter(lane.operation for lane in lanes if lane.operation and lane.role != "culprit")
    odd = dict.fromkeys(lane.operation for lane in lanes if lane.role == "culprit" and lane.operation not in counts)
    names = {operation: operation.partition(" ")[0] for operation, _ in counts.most_common()}
    kinds = list(dict.fromkeys(names.values()))
    tints = {operation: kinds.index(name) for operation, name in names.items()}
    return tints | {operation: len(kinds) + place for place, operation in enumerate(filter(None, odd))}


def _axis(axis: Axis) -> Json:
    values = axis.scale.values
    # Log order claims no scale.
    pieces = pairwise(values) if len(values) > 2 and axis.name != "order" else ()
    return {
        "name": axis.name,
        "title": axis.title,
        "stall": axis.stall,
        "values": values,
        "places": [round(place, 6) for place in axis.scale.places],
        "stretches": [
            {"start": axis.scale(low), "end": axis.scale(high), "label": _length(axis, high - low)}
            for low, high in pieces
        ],
    }


def _length(axis: Axis, length: float) -> str:
    return duration(length) if axis.name == "time" else counted(round(length), "collective")
