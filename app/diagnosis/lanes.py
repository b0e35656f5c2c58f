"""An attempt as the report's lanes: one for each worker, one for the launchers, one for the lines that name nobody."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from app.analysis import Analysis
from app.diagnosis.explanation import Explanation
from app.diagnosis.moments import Moments, step_of
from app.diagnosis.states import LaneEnds
from app.report import Attempt, Lane, LaneRole, LaneState
from parsers.lines import Line

_LANES_WITH_TEXT = 16  # Of each story.
_MOST_SOURCES = 20
_ROLE_ORDER: list[LaneRole] = ["culprit", "suspect", "rank", "shared", "launcher"]
_OUTSIDERS: dict[LaneRole, str] = {"shared": "no rank named", "launcher": "launcher"}


def attempt_of(explanation: Explanation) -> Attempt:
    analysis, ends = explanation.analysis, LaneEnds(explanation)
    moments = Moments(explanation, ends)
    lanes = list(_worker_lanes(analysis, ends, moments))
    lanes += _outsider_lanes(analysis, moments, first_story=max((lane.story for lane in lanes), default=-1) + 1)
    return Attempt(
        number=analysis.run.number,
        cause=explanation.verdict.entry.id,
        summary=explanation.verdict.wording.summary,
        timed=moments.ruler.is_timed,
        stall=moments.stall,
        lanes=sorted(lanes, key=lambda lane: _ROLE_ORDER.index(lane.role)),
    )


def _worker_lanes(analysis: Analysis, ends: LaneEnds, moments: Moments) -> Iterator[Lane]:
    stories: dict[object, int] = {}
    told: Counter[int] = Counter()
    for worker in analysis.run.workers:
        ending = ends.of(worker)
        story = stories.setdefault((ending.role, ending.state, ending.doing, bool(worker.rounds)), len(stories))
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
            moments=moments.of_worker(worker, ending),
        )
        _describe_output(lane, worker.lines, worker.rounds)
        told[story] += 1
        for moment in lane.moments if told[story] > _LANES_WITH_TEXT else ():
            moment.text = ""
        yield lane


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
    lane.lines = sum(line.weight for line in lines)
    lane.sources = list(dict.fromkeys(line.file for line in lines))[:_MOST_SOURCES]
    lane.last_step = step_of(rounds[-1]) if rounds else None
