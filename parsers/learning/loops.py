"""Finds the counters among a script's numbers, and judges how much the lines that print each one look like training."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod

from parsers.learning import hints
from parsers.learning.templates import Column, Table, by_voice
from parsers.learning.timings import timings_in
from parsers.lines import Line, Loop, Round

_VOICES_JUDGED = 8
_LIKENESS_OF_A_LOSS = 4
_LEAST_RISES = 2
_LEAST_UNEVEN_RISES = 5


@dataclass(eq=False)
class _Counter:
    """One number, in all the tables whose lines begin alike. Lines often end differently from round to round."""

    columns: list[Column]
    rises: int = 0
    falls: int = 0
    repeats: int = 0
    stride: float = 0
    is_steady: bool = False

    @property
    def main(self) -> Column:
        return self.columns[0]

    @property
    def is_step(self) -> bool:
        return bool(hints.STEP.search(self.main.label))


def find_loops(tables: Sequence[Table], introductions: Collection[Line], prefix: Collection[Column]) -> None:
    places: dict[tuple[str, str], list[Column]] = defaultdict(list)
    for table in sorted(tables, key=lambda table: -len(table.lines)):
        totals = {column.total for column in table.columns} if table.lines[0] not in introductions else table.columns
        for column in table.columns:
            if column not in totals and column not in prefix and column.integers and column.stands_alone:
                places[column.place, column.next_word].append(column)
    counters: dict[Table, dict[_Counter, Column]] = defaultdict(dict)
    for counter in filter(_counts, map(_measured, places.values())):
        for column in counter.columns:
            counters[column.table][counter] = column
    loops: dict[_Counter, Loop | None] = {}
    for found in counters.values():
        best = _innermost(list(found))
        if best not in loops:
            loops[best] = _loop(best)
        if loop := loops[best]:
            _mark_rounds(loop, found[best], [column for counter, column in found.items() if counter is not best])
    for table in tables:
        if table.lines[0].round is None and _reports_a_loss(table):
            loop = Loop("", _LIKENESS_OF_A_LOSS, gives_step=False, is_hinted=True)
            for count, line in zip(accumulate(line.weight for line in table.lines), table.lines, strict=True):
                line.round = Round(loop, count)


def _reports_a_loss(table: Table) -> bool:
    """Round after round, although it counts nothing."""
    losses = (column for column in table.columns if hints.LOSS.search(column.label))
    return any(len(set(column.decimals)) > 1 for column in losses) and not hints.EVALUATION.search(table.text)


def _measured(columns: list[Column]) -> _Counter:
    counter = _Counter(columns)
    if len({value for column in columns for value in column.integers or ()}) == 1:
        return counter
    voices = by_voice(
        cell for column in columns for cell in zip(column.table.lines, column.integers or (), strict=True)
    )
    strides: Counter[float] = Counter()
    for cells in sorted(voices, key=len)[-_VOICES_JUDGED:]:
        for (_, earlier), (line, later) in pairwise(cells):
            counter.falls += later < earlier
            counter.repeats += later == earlier
            strides.update([(later - earlier) / line.weight] * (later > earlier))
    counter.rises = strides.total()
    if strides:
        counter.stride, usual = strides.most_common(1)[0]
        counter.is_steady = usual >= max(_LEAST_RISES, 0.5 * counter.rises)
    return counter


def _counts(counter: _Counter) -> bool:
    main = counter.main
    if counter.rises >= 2 * counter.falls and (
        counter.is_steady or counter.rises >= _LEAST_UNEVEN_RISES > 8 * counter.falls
    ):
        return True
    # Too short a series to show itself needs a known word, and something else that a round has.
    text = main.table.text
    is_round = hints.LOSS.search(text) or (
        not hints.TALK.search(text) and (main.total or counter.rises or _has_decimal(main))
    )
    return bool(is_round and (counter.is_step or hints.EPOCH.search(main.label))) and counter.falls <= counter.rises


def _has_decimal(column: Column) -> bool:
    return any(other.decimals for other in column.table.columns[column.index :])


def _innermost(counters: Sequence[_Counter]) -> _Counter:
    """Of a line's counters, the one that counts steps: not epochs, and not samples or tokens."""

    def merit(counter: _Counter) -> tuple[object, ...]:
        is_epoch, has_total = bool(hints.EPOCH.search(counter.main.label)), bool(counter.main.total)
        keeps_up = 2 * counter.rises > max(other.rises for other in counters)
        return (
            counter.is_step,
            not is_epoch,
            keeps_up,
            counter.is_steady,
            has_total,
            -counter.stride,
            -counter.main.index,
        )

    best = max(counters, key=merit)
    # A count of all steps says more than one that starts over with every epoch.
    overall = (
        other
        for other in counters
        if other.falls < best.falls and other.stride == best.stride and other.rises >= best.rises
    )
    return next(overall, best)


def _loop(counter: _Counter) -> Loop | None:
    main, table = counter.main, counter.main.table
    text, opening = table.text, " ".join([*table.words[: main.index + 1], main.next_word]).lower()
    metrics = [column for column in table.columns[main.index :] if len(set(column.decimals)) > 1]
    is_timed, has_loss = table.lines[0].stamp is not None, bool(hints.LOSS.search(text))
    is_epoch = bool(hints.EPOCH.search(main.label))
    if not (metrics or is_timed or main.total or counter.is_step or is_epoch):
        return None
    rounds = sum(len(column.table.lines) for column in counter.columns)
    if not (is_timed or has_loss or counter.is_step) and len(counter.columns) > max(4, rounds / 3):
        return None  # A listing, whose every line has other words.
    is_monitor = not has_loss and not (counter.is_step and main.total) and bool(hints.MONITOR.search(text))
    is_schedule = bool(metrics) and not has_loss and all(hints.SCHEDULE.search(column.label) for column in metrics)
    is_chore = not has_loss and bool(
        hints.TALK.search(opening)
        if counter.is_step
        else hints.CHORE.search(opening) or hints.PROCESS.search(main.label)
    )
    is_evaluation = bool(hints.EVALUATION.search(opening.removesuffix(main.next_word)))
    is_noisy = any(_turns(column.decimals) > 1 for column in metrics)
    is_schedule &= not is_timed or table.lines[0].stamp == table.lines[-1].stamp
    likeness = 2 * (counter.is_step + has_loss + bool(metrics)) + is_noisy + bool(main.total) + counter.is_steady
    is_training = not (is_monitor or is_schedule or is_chore or is_evaluation)
    return Loop(
        main.label,
        likeness - 2 * bool(hints.EVALUATION.search(main.next_word)) if is_training else 0,
        gives_step=is_training
        and not is_epoch
        and (counter.is_step or not hints.AMOUNT.search(main.label))
        and (counter.is_steady or counter.is_step or bool(main.total and metrics)),
        is_bounded=bool(main.total or counter.falls),
        is_hinted=is_training and (counter.is_step or has_loss or is_epoch),
        is_staged=bool(hints.STAGE.search(text)),
        is_monitor=is_monitor or is_schedule,
        is_noisy=any(_turns(other.decimals or other.integers or ()) > 1 for other in table.columns[main.index + 1 :]),
    )


def _turns(values: Sequence[float]) -> int:
    """A schedule rises and then falls. A loss is noisy."""
    ups = [later > earlier for earlier, later in pairwise(values) if later != earlier]
    return sum(first != second for first, second in pairwise(ups))


def _mark_rounds(loop: Loop, column: Column, others: Sequence[Column]) -> None:
    outer = [other for other in others if other.index < column.index]
    loop.is_nested |= bool(outer)
    timings = timings_in(column.table)
    sizes = [other.integers for other in column.table.columns if hints.SIZE.search(other.before) and other.integers]
    for row, (line, count) in enumerate(zip(column.table.lines, column.integers or (), strict=True)):
        total = _total(column, row)
        is_last = count == total and all(
            other.integers and other.integers[row] == _total(other, row) for other in outer
        )
        line.round = Round(loop, count, is_last, total, timings=timings[row], size=prod(each[row] for each in sizes))


def _total(column: Column, row: int) -> int | None:
    return column.total.integers[row] if column.total and column.total.integers else None
