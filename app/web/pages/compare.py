"""One rank beside a peer: their stacks, their last collectives, and their lines in each file."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.render import contrast
from app.render.contrast import Contrast, Entry, Tail
from app.report import Attempt, Lane
from app.storage.logs import StoredLogs
from app.storage.records import Fields
from app.web.deps import CurrentVisit, LinkedDiagnosis
from app.web.errors import Refusal
from app.web.pages.diagnosis import chosen_attempt, finished_report
from app.web.pages.responses import page

router = APIRouter(prefix="/d/{id}")
COMPARED_LINES = 600  # The last of each file.
COMPARED_FILES = 6


class Pair(Fields):
    rank: int
    peer: int | None = None
    attempt: int | None = None


@router.get("/compare")
def compare(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, pair: Annotated[Pair, Query()]
) -> Response:
    report = finished_report(visit, diagnosis)
    attempt = chosen_attempt(report, pair.attempt)
    lane = _lane(attempt, pair.rank)
    peer = contrast.healthy_peer(attempt, lane) if pair.peer is None else _lane(attempt, pair.peer, but=lane)
    nobody = Lane("", "rank", "no-output", -1)
    return page(
        request,
        "viewer/compare.html",
        diagnosis=diagnosis,
        report=report,
        attempt=attempt,
        lane=lane,
        peer=peer,
        contrasts=list(
            _contrasts(visit.logs(diagnosis), lane, peer or nobody, {f.name for f in report.files if f.kind == "log"})
        ),
    )


def _contrasts(logs: StoredLogs, lane: Lane, peer: Lane, readable: set[str]) -> Iterator[Contrast]:
    if lane.stack or peer.stack:
        yield contrast.of_sequences("Stacks, outermost call first", lane.stack[::-1], peer.stack[::-1])
    if lane.collectives or peer.collectives:
        yield contrast.of_sequences("Last collectives", lane.collectives, peer.collectives)

    def files(of: Lane) -> list[str]:
        """The one that it ended in comes first. One that only holds its stack has been shown."""
        said = [moment.file for moment in of.moments if moment.kind == "last-line"]
        return sorted((name for name in of.sources if name in readable and said), key=lambda name: name not in said)

    def tail(of: Lane, file: str | None) -> Tail:
        if not file:
            return Tail([])
        read = logs.lines_of(of, file, COMPARED_LINES)
        entries = [Entry(line.text, line.file, line.number, line.severity) for line in read.lines]
        return Tail(entries, is_cut=read.earlier is not None)

    for own, theirs in islice(contrast.paired_files(files(lane), files(peer)), COMPARED_FILES):
        title = " and ".join(dict.fromkeys(filter(None, [own, theirs])))
        sides = tail(lane, own), tail(peer, theirs)
        if any(side.entries for side in sides):
            yield contrast.of_lines(title, *sides, [lane, peer])


def _lane(attempt: Attempt, rank: int, but: Lane | None = None) -> Lane:
    """Two processes may claim one rank."""
    if lanes := [lane for lane in attempt.lanes if lane.rank == rank]:
        return next((lane for lane in lanes if lane is not but), lanes[0])
    raise Refusal(404, "not-found", f"The logs show no rank {rank}.")
