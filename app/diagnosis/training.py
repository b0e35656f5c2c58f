"""What was lost: where to resume, how much work that throws away, and what had gone wrong on the way."""

from math import inf

from app import report
from app.analysis import Analysis
from app.catalogue.entry import cite
from app.catalogue.frameworks import uses
from app.catalogue.rank_died.loss_nan import lasting_nan
from app.catalogue.rank_died.rank_exception import DAMAGED_CHECKPOINT
from app.diagnosis.explanation import Explanation
from app.diagnosis.findings import evidence_of
from app.job.clock import before
from app.job.loops import round_of
from app.job.run import Run
from app.job.saves import Save
from parsers.facts import Trouble


def training_of(explanation: Explanation) -> report.Training:
    analysis, run, verdict = explanation.analysis, explanation.analysis.run, explanation.verdict
    nan = lasting_nan(analysis)
    saves = [(save, owner) for save, owner in _saves(run) if not save.is_deleted]
    spoiled: dict[Save, report.UnsafeReason] = {
        save: "after-nan" if save.is_whole else "unfinished"
        for save, owner in saves
        if not save.is_whole or (nan and owner is run and before(nan, save.line))
    }
    if verdict.entry.id == "rank-exception" and verdict.wording.sign == DAMAGED_CHECKPOINT.shows:
        spoiled |= {save: "unreadable" for save, _ in saves[-1:]}
    # Writing over a file spoils what it held.
    names = {save.name: (save, owner) for save, owner in saves}
    sound = [(save, owner) for save, owner in saves if save not in spoiled]
    safe, owner = next((each for each in reversed(sound) if names[each[0].name] == each), (None, run))
    later = [save for save, _ in saves[saves.index((safe, owner)) + 1 if safe else 0 :]]
    unsafe = later[-1] if later else None
    lost = _lost_seconds(safe, owner, analysis) if safe else None
    is_on_gpus = run.world.size is not None and not uses(run, "Gloo")
    has_steps = run.work.step is not None
    return report.Training(
        checkpoint=safe and safe.name,
        checkpoint_step=safe and safe.step,
        checkpoint_evidence=safe and evidence_of(cite(safe.marks[-1]), owner),
        unsafe_checkpoint=unsafe and unsafe.name,
        unsafe_reason=unsafe and spoiled.get(unsafe, "unfinished"),
        lost_seconds=lost,
        lost_gpu_hours=round(lost * (run.world.size or 0) / 3600, 2) if lost is not None and is_on_gpus else None,
        slow_ranks=[lag.process.rank or 0 for lag in run.lags],
        slow_rank_details=[
            report.SlowRank(
                rank=lag.process.rank or 0,
                since_step=round_of(lag.since).count if has_steps else None,
                seconds=round(lag.seconds, 3),
                part=lag.label,
            )
            for lag in run.lags
        ],
        slowdown=run.slowdown
        and report.Slowdown(
            since_step=round_of(run.slowdown.since).count,
            before=round(run.slowdown.before, 3),
            after=round(run.slowdown.after, 3),
        ),
        nan_since_step=nan.round.count if nan and nan.round and nan.round.loop.gives_step else None,
    )


def _saves(run: Run) -> list[tuple[Save, Run]]:
    """Its own, and those of earlier runs that it went on from. A log may also hold unrelated runs."""
    found = [(save, run) for save in run.checkpoints.saves]
    resumed_at = inf
    while (previous := run.previous) and not (previous.ending.finish or previous.ending.clean_exit):
        resumed_at = min(resumed_at, _first_count(run, inf))
        has_resumed = resumed_at > _first_count(previous, 0)
        earlier = (s for s in previous.checkpoints.saves if (has_resumed if s.step is None else s.step <= resumed_at))
        found[:0], run = [(save, previous) for save in earlier], previous
    return found


def _first_count(run: Run, default: float) -> float:
    return next((round_of(line).count for line in run.work.own_rounds), default)


def _lost_seconds(save: Save, owner: Run, analysis: Analysis) -> float | None:
    """A log that just stops does not say when its job did. The time between runs was spent in a queue."""
    run, verdict = analysis.run, analysis.verdict.node
    has_ended = run.ending.stops or run.ending.bad_exits or any(isinstance(f, Trouble) for f in verdict.facts)
    has_ended = has_ended or any(waiter.wait.ended for waiter in analysis.waiters)
    is_done = verdict.kind == "finish" or verdict.tag == "exit-hang"
    if is_done or not has_ended or save.time is None or owner.time_range is None:
        return None
    lost = owner.time_range[1] - save.time
    while run is not owner and run.previous:
        start, end = run.time_range or (0, 0)
        lost, run = lost + end - start, run.previous
    return lost if lost >= 0 else None
