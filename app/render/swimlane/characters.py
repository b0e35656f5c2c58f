"""The swimlane in characters, for the terminal and for Markdown."""

from collections.abc import Callable
from time import gmtime, strftime

from app.render.quoting import printable
from app.render.swimlane.axes import Axis, story_axes
from app.render.swimlane.band import job_lane
from app.render.swimlane.folding import Row, fold, is_worker
from app.render.swimlane.spans import spans_of, with_the_job
from app.report import Attempt, Lane
from app.wording import shortened

# Takes text and the name of a span, a moment or a role, and may colour the text.
Paint = Callable[[str, str], str]

SYMBOLS = {
    "startup": ("-", "start-up"),
    "running": ("=", "running"),
    "phase": ("+", "another phase"),
    "slow": ("#", "slow"),
    "alive": (".", "alive"),
    "waiting": ("~", "waiting"),
    "silent": ("?", "silent"),
    "timeout": ("T", "timeout"),
    "error": ("E", "error"),
    "finish": ("F", "finished"),
    "exit": ("x", "exit"),
}
_RIGHT = 0.9


def draw(attempt: Attempt, width: int, paint: Paint = lambda text, _: text) -> list[str]:
    rows = fold(attempt)
    if attempt.course and not any(is_worker(row.sample) and row.sample.moments for row in rows):
        rows.insert(0, Row("", [job_lane(attempt)]))
    if not any(row.sample.moments for row in rows):
        return []
    axis = story_axes(attempt, [row.sample for row in rows], right=_RIGHT)[0]
    labels = [shortened(printable(row.label), 24) for row in rows]
    left, bar = max(map(len, labels)), max(20, width * 2 // 5 - 4)
    cells = [[""] * bar if row.mixed else _cells(with_the_job(row.sample, attempt), axis, bar) for row in rows]
    lines = [
        f"{paint(label.ljust(left), row.sample.role)} |{_painted(kinds, paint)}| "
        + _outcome(row, max(24, width - left - bar - 4))
        for label, row, kinds in zip(labels, rows, cells, strict=True)
    ]
    used = {kind for kinds in cells for kind in kinds}
    legend = "  ".join(f"{symbol} {name}" for kind, (symbol, name) in SYMBOLS.items() if kind in used)
    return [*map(str.rstrip, lines), paint(" " * (left + 1) + _ruler(axis, bar + 2), "faint"), paint(legend, "faint")]


def _cells(lane: Lane, axis: Axis, bar: int) -> list[str]:
    columns = [min(bar - 1, int(place * bar)) for place in axis.places(lane.moments)]
    cells = [""] * bar
    for span in spans_of(lane):
        start, end = 0 if span.start is None else columns[span.start], bar if span.end is None else columns[span.end]
        cells[start:end] = [span.kind] * (end - start)
    free = 0
    for moment, column in zip(lane.moments, columns, strict=True):
        if moment.kind in SYMBOLS and (column := max(column, free)) < bar:
            cells[column], free = moment.kind, column + 1
    return cells


def _painted(kinds: list[str], paint: Paint) -> str:
    return "".join(paint(SYMBOLS[kind][0], kind) if kind in SYMBOLS else " " for kind in kinds)


def _outcome(row: Row, room: int) -> str:
    lane = row.sample
    if row.mixed or not is_worker(lane):
        return "several stories" if row.mixed else ""
    story = lane.doing or lane.state.replace("-", " ")
    story = f"{lane.role}: {story}" if lane.role in ("culprit", "suspect") else story
    whole = f"{story}; {lane.end}" if lane.end not in story else story
    return shortened(printable(whole if len(whole) <= room else story), room)


def _ruler(axis: Axis, width: int) -> str:
    if axis.name != "time":
        return "in log order: too few timestamps"
    first, last = (strftime("%H:%M:%S", gmtime(axis.scale.values[end])) for end in (0, -1))
    middle = " not to scale " if len(axis.scale.values) > 2 else " "
    return first + middle.center(width - len(first + last)) + last
