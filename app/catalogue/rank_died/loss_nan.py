from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.job.clock import before
from app.job.loops import round_of
from parsers.lines import Line


def lasting_nan(analysis: Analysis) -> Line | None:
    """Where the NaNs began that lasted to the end."""
    run = analysis.run
    nans = run.facts.tagged("loss-nan")
    lines = {fact.line for fact in nans}
    if all(fact in analysis.states.outlived for fact in nans):
        return None
    worker = run.worker_of(nans[-1].line)
    rounds = worker.rounds if worker and len(worker.rounds) > 1 else run.work.own_rounds
    finite = next((line for line in reversed(rounds) if line not in lines), None)
    return next((fact.line for fact in nans if finite is None or not _is_outrun(fact.line, finite)), None)


def _is_outrun(nan: Line, finite: Line) -> bool:
    """Another rank's file may be too near in time to order, and then the counter does."""
    is_same_count = nan.round and finite.round and nan.round.loop.label == finite.round.loop.label
    is_near = nan.file != finite.file and not before(finite, nan)
    return before(nan, finite) or bool(is_near and is_same_count and round_of(nan).count < round_of(finite).count)


@entry("loss-nan", "The loss went NaN", "rank died", "fix-code", words_notes=True)
def loss_nan(cause: Cause, analysis: Analysis) -> Wording:
    """The loss or a gradient stopped being finite, and never recovered.

    A few NaN steps that a loss scaler skips are a note. Where the script raises an exception over it, that exception
    is the verdict and this stands beside it.
    """
    seen = analysis.run.facts.tagged("loss-nan")
    lasting = lasting_nan(analysis)
    has_recovered, first = lasting is None, (lasting or seen[0].line).round
    step = f" at step {first.count:,}" if first and first.loop.gives_step else ""
    return Wording(
        summary=f"The loss {'was NaN for a while' if has_recovered else 'went NaN'}{step}",
        detail="" if has_recovered else "Whatever was trained or saved after that is worthless.",
        evidence=[cite([fact for fact in seen if not (lasting and before(fact.line, lasting))])],
        advice=[
            fix(
                "Resume from the last checkpoint before it, with a lower learning rate or gradient clipping, "
                "and bf16 in place of fp16."
            ),
            learn("If it returns at the same step, look at that batch; if on the same GPU, suspect the hardware."),
        ],
        why_not_cause="The loss became finite again." if has_recovered else "A NaN ends no job by itself.",
    )
