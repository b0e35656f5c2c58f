"""A lane for each worker, one for the launchers, and one for the lines that name nobody."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

from app.analysis import Analysis
from app.diagnosis.explanation import Explanation
from app.diagnosis.timeline.course import step_of
from app.diagnosis.timeline.moments import Moments
from app.diagnosis.timeline.states import LaneEnd, LaneEnds
from app.diagnosis.timeline.twins import as_its_own, like
from app.job.index import group_by
from app.job.loops import distinct, round_of
from app.job.process import Process
from app.job.run import Run
from app.report import Lane, LaneRole, LaneState
from app.wording import counted
from parsers.facts import Membership, Position
from parsers.lines import Line

_LANES_IN_FULL = 16  # Of each story.
_MOST_SOURCES = 20
_MOST_FRAMES = 30
_MOST_COLLECTIVES = 8
_MOST_OPEN = 4
_ROLE_ORDER: list[LaneRole] = ["culprit", "suspect", "rank", "shared", "launcher"]
_OUTSIDERS: dict[LaneRole, str] = {"shared": "no rank named", "launcher": "launcher"}


def lanes_of(explanation: Explanation, moments: Moments) -> list[Lane]:
    analysis = explanation.analysis
    lanes = list(_worker_lanes(analysis, LaneEnds(explanation), moments))
    lanes += _outsider_lanes(analysis, moments, first_story=max((lane.story for lane in lanes), default=-1) + 1)
    return sorted(lanes, key=lambda lane: _ROLE_ORDER.index(lane.role))


def _worker_lanes(analysis: Analysis, ends: LaneEnds, moments: Moments) -> Iterator[Lane]:
    """Of twins that ended alike, only the first has its story worked out."""
    teller, first_twins = _Teller(analysis, ends, moments), dict[object, Lane]()
    for worker in analysis.run.workers:
        likeness = worker.model, worker.exit and str(worker.exit), worker.signalled is None
        if worker.twin is None:
            yield from teller.lanes(worker)
        elif first := first_twins.get(likeness):
            yield like(first, worker, worker.twin)
        else:
            yield first_twins.setdefault(likeness, as_its_own(next(teller.lanes(worker)), worker.twin))


class _Teller:
    def __init__(self, analysis: Analysis, ends: LaneEnds, moments: Moments) -> None:
        self._analysis, self._ends, self._moments, run = analysis, ends, moments, analysis.run
        self._stories: dict[object, int] = {}
        self._told: Counter[int] = Counter()
        self._early, self._slow = _stopped_early(run), {lag.process for lag in run.lags}
        calls = group_by(run.world.roll_call if run.world.is_disputed else (), attrgetter("rank"))
        self._claims = {alike[0].rank: alike for alike in calls}

    def lanes(self, whole: Process) -> Iterator[Lane]:
        world, moments, stories = self._analysis.run.world, self._moments, self._stories
        claims, is_twice = self._claims.get(whole.rank, []), whole.rank in world.claimed_twice
        for worker, ending, claim in _claimants(whole, self._ends.of(whole), claims, is_twice):
            if (step := self._early.get(worker)) and ending.role != "culprit":
                ending.doing = f"{ending.doing}; printed no step after {step}"
            says, slow = claim and (claim.group_size, is_twice and claim), worker in self._slow and worker
            key = ending.role, ending.state, ending.doing, slow, says, _waited_apart(ending, moments)
            story = stories.setdefault(key, len(stories))
            self._told[story] += 1
            lane, is_in_full = _lane(worker, ending, story, self._analysis), self._told[story] <= _LANES_IN_FULL
            lane.moments = moments.of_worker(worker, ending, with_phases=is_in_full)
            if claim:
                lane.doing = f"says that the world has {counted(claim.group_size or 0, 'rank')}"
                if is_twice:
                    lane.name = f"{lane.name}, {claim.line.file.rpartition('/')[2]}:{claim.line.number}"
                    lane.doing = f"claims to be rank {claim.rank} of {claim.group_size}"
                lane.moments = moments.ruler.in_order([*lane.moments, moments.claim(claim, lane)])
            for moment in () if is_in_full else lane.moments:
                moment.text = moment.text if moment.kind == "last-line" else ""
            yield lane


def _lane(worker: Process, ending: LaneEnd, story: int, analysis: Analysis) -> Lane:
    stack, wait = analysis.states.stacks.get(worker), ending.wait
    lane = Lane(
        name=worker.name,
        role=ending.role,
        state=ending.state,
        story=story,
        doing=ending.doing,
        rank=worker.rank,
        host=worker.host,
        local_rank=worker.local_rank,
        pid=worker.pid,
        gpu=worker.gpu,
        bus_id=worker.bus_id,
        end=ending.end,
        verdict=ending.verdict,
        operation=" ".join(filter(None, wait.signature)) if wait else "",
        waited=wait.waited if wait else None,
        stack=list(map(str, stack.frames[:_MOST_FRAMES])) if stack else [],
        collectives=list(_last_collectives(worker)),
    )
    _describe_output(lane, worker.lines, worker.rounds)
    return lane


def _claimants(
    worker: Process, ending: LaneEnd, claims: Sequence[Membership], is_twice: bool
) -> Iterator[tuple[Process, LaneEnd, Membership | None]]:
    """The worker, with its claim where the world's size is disputed. Two that claim one rank were read as one."""
    if not is_twice:
        yield worker, ending, next(iter(claims), None)
        return
    is_by_file = len({claim.line.file for claim in claims}) == len(claims)
    for claim in claims[:_LANES_IN_FULL]:
        lines = [line for line in worker.lines if line.file == claim.line.file] if is_by_file else [claim.line]
        facts = [fact for fact in worker.facts if fact.line in set(lines)]
        exit = worker.exit if worker.exit and is_by_file and worker.exit.line.file == claim.line.file else None
        part = Process(rank=worker.rank, lines=lines or [claim.line], facts=facts, exit=exit)
        wait, error = (fact if fact in facts else None for fact in (ending.wait, ending.error))
        state, end = ending.state if wait or error else "silent", ending.end * bool(exit)
        yield part, replace(ending, state=state, wait=ending.wait if wait else None, error=error, end=end), claim


def _stopped_early(run: Run) -> dict[Process, str]:
    """Those whose last round is more than one before most others'. One round may still be in a buffer."""
    lasts = {worker: round_of(worker.rounds[-1]).count for worker in run.workers if worker.rounds}
    if len(lasts) < 2:
        return {}
    usual = sorted(lasts.values())[len(lasts) // 2]
    counts = [round_of(line).count for line in distinct(run.work.own_rounds)]
    stride = min((later - earlier for earlier, later in pairwise(counts) if later > earlier), default=1)
    return {worker: f"{count:,}" for worker, count in lasts.items() if count < usual - stride}


def _waited_apart(ending: LaneEnd, moments: Moments) -> bool:
    """It began its wait long after the first did."""
    wait, stall = ending.wait, moments.onset.stall
    if not (wait and wait.waited and wait.line.time and stall and stall.time):
        return False
    return wait.line.time - wait.waited - stall.time > max(60, wait.waited / 2)


def _last_collectives(worker: Process) -> Iterator[str]:
    for position in [position for position in worker.all(Position) if position.calls][:_MOST_COLLECTIVES]:
        group = f"group {position.description or position.group}: " if position.group else ""
        numbers, done = sorted(position.calls), position.completed
        for number in [number for number in numbers if done is None or number <= done + _MOST_OPEN][
            -_MOST_COLLECTIVES:
        ]:
            call, is_open = position.calls[number], done is not None and number > done
            yield ", ".join(filter(None, [f"{group}#{number} {call.operation}", call.size, "not completed" * is_open]))


def _outsider_lanes(analysis: Analysis, moments: Moments, first_story: int) -> Iterator[Lane]:
    kind = analysis.verdict.node.kind
    unended: LaneState = "stopped" if analysis.run.ending.stops else "running"
    states: dict[str, LaneState] = {"finish": "finished", "stall": unended}
    state = states.get(kind, "stopped")
    for story, (role, name) in enumerate(_OUTSIDERS.items(), first_story):
        processes = [process for process in analysis.run.others if process.kind == role]
        if lines := sorted((line for process in processes for line in process.lines), key=attrgetter("position")):
            rounds = sorted((line for process in processes for line in process.rounds), key=attrgetter("position"))
            lane = Lane(name, role, state, story, moments=moments.of_outsiders(lines, rounds))
            _describe_output(lane, lines, rounds)
            yield lane


def _describe_output(lane: Lane, lines: Sequence[Line], rounds: Sequence[Line]) -> None:
    extents: dict[str, tuple[int, int]] = {}
    for line in lines:
        number = line.number or 0
        extents[line.file] = extents.get(line.file, (number,))[0], number
    lane.lines = sum(line.weight for line in lines)
    lane.sources, lane.extents = list(extents)[:_MOST_SOURCES], list(extents.values())[:_MOST_SOURCES]
    lane.last_step = step_of(rounds[-1]) if rounds else None
