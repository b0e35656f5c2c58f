"""What was lost: where to resume, how much work that throws away, and what had gone wrong on the way."""

from collections.abc import Sequence

from app import report
from app.analysis import Analysis
from app.catalogue.entry import cite
from app.catalogue.frameworks import uses
from app.catalogue.rank_died.loss_nan import lasting_nan
from app.diagnosis.findings import evidence_of
from app.job.checkpoints import Save
from app.job.clock import before
from app.job.loops import round_of
from app.job.run import Run
from parsers.facts import Trouble


def training_of(analyses: Sequence[Analysis]) -> report.Training:
    """Of the last of these runs."""
    analysis, run = analyses[-1], analyses[-1].run
    nan = lasting_nan(analysis)
    saves = [(save, earlier.run) for earlier in _resumed(analyses) for save in earlier.run.checkpoints.saves]
    spoiled = {save for save, owner in saves if nan and owner is run and before(nan, save.line)}
    # Writing over a file spoils what it held.
    names = {save.name: (save, owner) for save, owner in saves}
    sound = [(save, owner) for save, owner in saves if save.is_whole and save not in spoiled]
    safe, owner = next((each for each in reversed(sound) if names[each[0].name] == each), (None, run))
    later = [save for save, _ in saves[saves.index((safe, owner)) + 1 if safe else 0 :]]
    unsafe = later[-1] if later else None
    lost = _lost_seconds(safe, analysis) if safe else None
    is_on_gpus = run.world.size is not None and not uses(run, "Gloo")
    has_steps = run.work.step is not None
    return report.Training(
        checkpoint=safe and safe.name,
        checkpoint_step=safe and safe.step,
        checkpoint_evidence=safe and evidence_of(cite(safe.marks[-1]), owner),
        unsafe_checkpoint=unsafe and unsafe.name,
        unsafe_reason=unsafe and ("after-nan" if unsafe in spoiled else "unfinished"),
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


def _resumed(analyses: Sequence[Analysis]) -> Sequence[Analysis]:
    """The last run, and those before it whose work it went on with. A log may also hold unrelated ones."""
    first = len(analyses) - 1
    while first and _goes_on_from(analyses[first].run, analyses[first - 1].run):
        first -= 1
    return analyses[first:]


def _goes_on_from(run: Run, previous: Run) -> bool:
    if previous.ending.finish or previous.ending.clean_exit:
        return False
    saved = [save.step for save in previous.checkpoints.saves if save.is_whole and save.step is not None]
    return all(round_of(line).count >= max(saved, default=0) for line in run.work.own_rounds[:1])


def _lost_seconds(save: Save, analysis: Analysis) -> float | None:
    """A log that just stops does not say when its job did."""
    run, verdict = analysis.run, analysis.verdict.node
    has_ended = run.ending.stops or run.ending.bad_exits or any(isinstance(f, Trouble) for f in verdict.facts)
    has_ended = has_ended or any(waiter.wait.ended for waiter in analysis.waiters)
    is_done = verdict.kind == "finish" or verdict.tag == "exit-hang"
    if is_done or not has_ended or save.line.time is None or run.time_range is None:
        return None
    return run.time_range[1] - save.line.time if run.time_range[1] >= save.line.time else None
