"""Lanes as a tree of rows: ranks with one story share a row, which opens to hosts and then to ranks."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

from app.report import Attempt, Lane
from app.wording import counted, rank_ranges

MOST_UNFOLDED = 16
_ROLES = ("culprit", "suspect", "rank")
_STATES = {"no-output": "with no output"}


@dataclass
class Row:
    """`key` is the path from the top, such as `2.0.5`."""

    key: str
    lanes: list[Lane]
    by_rank: Mapping[int | None, Lane] = field(default_factory=dict, repr=False)

    @cached_property
    def sample(self) -> Lane:
        """The lane that is drawn for the whole row. Rank 0 does much that the others do not."""
        lane = self.lanes[self.lanes[0].rank == 0 and len(self.lanes) > 1]
        if lane.like is None:
            return lane
        own = {moment.kind: moment for moment in lane.moments}
        return replace(lane, moments=[own.get(moment.kind, moment) for moment in self.by_rank[lane.like].moments])

    @cached_property
    def mixed(self) -> bool:
        """True for the row that takes what is left of a job with very many stories."""
        return len({_story(lane) for lane in self.lanes}) > 1

    @property
    def label(self) -> str:
        if len(self.lanes) == 1:
            return self.sample.name
        ranks = [lane.rank for lane in self.lanes if lane.rank is not None]
        if len(set(ranks)) < len(self.lanes):
            return counted(len(self.lanes), "process")
        ranges = rank_ranges(ranks, most=3)
        return counted(len(ranks), "rank") if ranges.endswith("more") else f"ranks {ranges}"

    @property
    def heading(self) -> str:
        """Such as `15 ranks waiting`, above its `whereabouts`."""
        if len(self.lanes) == 1 or (self.sample.role != "rank" and self.label.count(",") < 2):
            return self.label
        are_ranks = all(lane.rank is not None for lane in self.lanes)
        state: str = "waiting" if any(moment.kind == "wait" for moment in self.sample.moments) else self.sample.state
        state = "" if self.mixed or self.sample.role != "rank" else _STATES.get(state, state)
        return f"{counted(len(self.lanes), 'rank' if are_ranks else 'process')} {state}".strip()

    @property
    def whereabouts(self) -> str:
        hosts = list({lane.host for lane in self.lanes if lane.host})
        where = counted(len(hosts), "host") if len(hosts) > 1 else "".join(hosts)
        where = "" if self.heading.endswith(f" {where}") else where
        if len(self.lanes) > 1:
            ranges = rank_ranges((lane.rank for lane in self.lanes if lane.rank is not None), most=4)
            parts = [ranges * (ranges not in self.heading), where]
        else:
            parts = [where, "" if self.sample.gpu is None else f"GPU {self.sample.gpu}"]
        return " · ".join(filter(None, parts))

    @cached_property
    def children(self) -> list["Row"]:
        if len(self.lanes) == 1:
            return []
        groups = _grouped(self.lanes, _story if self.mixed else lambda lane: lane.host)
        if len(groups) == 1:
            groups = [[lane] for lane in self.lanes]
        return [Row(f"{self.key}.{index}", lanes, self.by_rank) for index, lanes in enumerate(_in_blocks(groups))]


def fold(attempt: Attempt) -> list[Row]:
    """The top rows: culprits, suspects, and then the other stories from the rarest to the commonest.

    Beside the ranks, the launcher and the lines that name no process get a row only for what the band does not show.
    """
    workers = [lane for lane in attempt.lanes if is_worker(lane)]
    if attempt.course and not any(worker.moments or worker.role != "rank" for worker in workers):
        workers = []  # No line names a rank, so the band is all that is known.
    groups = sorted(_grouped(workers, _story), key=lambda lanes: (_ROLES.index(lanes[0].role), len(lanes)))
    if len(groups) > MOST_UNFOLDED:
        groups[MOST_UNFOLDED - 2 : -1] = [[lane for group in groups[MOST_UNFOLDED - 2 : -1] for lane in group]]
    others = [lane for lane in attempt.lanes if not is_worker(lane)]
    if attempt.course or any(worker.moments for worker in workers):
        news = ("error", *(() if attempt.course else ("finish", "last-progress")))
        others = [lane for lane in others if any(moment.kind in news for moment in lane.moments)]
    groups += _grouped(others, lambda lane: lane.role)
    by_rank = {lane.rank: lane for lane in workers}
    return [Row(str(index), group, by_rank) for index, group in enumerate(groups)]


def is_worker(lane: Lane) -> bool:
    return lane.role not in ("launcher", "shared")


def folded_rows(rows: list[Row], wanted: Callable[[Row], bool]) -> Iterator[Row]:
    """The wanted rows that can open, and their wanted descendants, parents first."""
    for row in rows:
        if len(row.lanes) > 1 and wanted(row):
            yield row
            yield from folded_rows(row.children, wanted)


def _story(lane: Lane) -> Hashable:
    return lane.role, lane.story


def _grouped(lanes: Sequence[Lane], key: Callable[[Lane], Hashable]) -> list[list[Lane]]:
    groups: dict[Hashable, list[Lane]] = {}
    for lane in lanes:
        groups.setdefault(key(lane), []).append(lane)
    return list(groups.values())


def _in_blocks(groups: list[list[Lane]]) -> list[list[Lane]]:
    """Opening one row must not bring a thousand, so neighbours stay together for another level."""
    size = ceil(len(groups) / MOST_UNFOLDED)
    return [[lane for group in groups[at : at + size] for lane in group] for at in range(0, len(groups), size)]
