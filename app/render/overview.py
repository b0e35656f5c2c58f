"""All the ranks at a glance: the table's rows, and the grid of hosts and GPUs."""

from collections import Counter
from dataclasses import dataclass

from app.render.swimlane.folding import MOST_UNFOLDED, is_worker
from app.report import Attempt, Lane, Moment

MOST_NAMED_HOSTS = 96
MOST_UNUSUAL_HOSTS = 32
MOST_HOSTS = 2048
MOST_CELLS = 16_384


def standing(lane: Lane) -> str:
    return lane.role if lane.role in ("culprit", "suspect") else lane.state


def unusual_first(attempt: Attempt) -> list[Lane]:
    sizes = Counter(lane.story for lane in attempt.lanes)
    return sorted(
        attempt.lanes, key=lambda x: (x.role != "culprit", x.role != "suspect", not is_worker(x), sizes[x.story])
    )


def last_line(lane: Lane) -> Moment | None:
    """An exit is the launcher's line, and an absence is a peer's."""
    own = [moment for moment in lane.moments if moment.file and moment.kind not in ("exit", "absence")]
    return next((moment for moment in own if moment.kind == "last-line"), own[-1] if own else None)


@dataclass
class HostGrid:
    """`named` hosts are drawn large; the `rest` as small tiles."""

    usual: str
    counts: dict[str, int]
    named: dict[str, list[Lane]]
    rest: dict[str, list[Lane]]
    left_out: int


def host_grid(attempt: Attempt) -> HostGrid | None:
    lanes = [lane for lane in attempt.lanes if is_worker(lane) and lane.host]
    if len(lanes) <= MOST_UNFOLDED:
        return None
    counts = Counter(map(standing, lanes))
    usual = counts.most_common(1)[0][0]
    hosts: dict[str, list[Lane]] = {}
    for lane in sorted(lanes, key=lambda lane: (lane.rank is None, lane.rank or 0)):
        hosts.setdefault(lane.host or "", []).append(lane)
    if len(hosts) <= MOST_NAMED_HOSTS and len(lanes) <= 16 * MOST_NAMED_HOSTS:
        return HostGrid(usual, counts, hosts, {}, 0)
    unusual = dict.fromkeys(lane.host or "" for lane in lanes if standing(lane) != usual)
    named = {host: hosts.pop(host) for host in list(unusual)[:MOST_UNUSUAL_HOSTS]}
    room = min(MOST_HOSTS, MOST_CELLS // max(map(len, hosts.values()), default=1))
    return HostGrid(usual, counts, named, dict(list(hosts.items())[:room]), len(list(hosts)[room:]))
