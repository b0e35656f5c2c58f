"""The lanes of twins. Their lines were not read, so only the last is linked."""

from dataclasses import replace

from app.job.process import Process
from app.report import Lane, Moment
from parsers.lines import Twin


def as_its_own(lane: Lane, twin: Twin) -> Lane:
    """The lane was made from its model's lines."""
    moments = [
        _last_line(moment, twin) if moment.kind == "last-line" else replace(moment, file=None, line=None, text="")
        for moment in lane.moments
    ]
    return replace(lane, moments=moments, extents=list(twin.extents.values()), sources=list(twin.extents))


def like(first: Lane, worker: Process, twin: Twin) -> Lane:
    """Every field is spelt out, since `replace` is too slow for a hundred thousand."""
    return Lane(
        name=worker.name,
        role=first.role,
        state=first.state,
        story=first.story,
        doing=first.doing,
        rank=worker.rank,
        host=worker.host,
        local_rank=worker.local_rank,
        pid=worker.pid,
        gpu=first.gpu,
        bus_id=first.bus_id,
        lines=first.lines,
        last_step=first.last_step,
        end=first.end,
        sources=first.sources,
        moments=[_last_line(moment, twin) for moment in first.moments if moment.kind == "last-line"],
        operation=first.operation,
        waited=first.waited,
        extents=list(twin.extents.values()),
        collectives=first.collectives,
        like=first.rank,
    )


def _last_line(model: Moment, twin: Twin) -> Moment:
    _, line = twin.extents.get(model.file or "", (None, None))
    return Moment("last-line", model.order, model.time, model.inferred, "", None, model.file, line, "", model.between)
