from app.analysis import Analysis
from app.analysis.model import Cause, Proof
from app.catalogue.entry import Wording, cite, entry
from app.wording import counted, duration, listed


@entry("healthy", "The job finished", "none", "none")
def healthy(cause: Cause, analysis: Analysis) -> Wording:
    """The logs show that the job finished. An absence of errors is not enough: that is how a silent hang looks."""
    run = analysis.run
    ending, has_exited = run.ending, run.ending.clean_exit or run.exit_code == 0
    if has_exited:
        detail = "It exited with code 0."
    elif cause.node.proof == Proof.SHOWN:
        detail = "Every rank says so."
    elif ending.finish and ending.finish.round and ending.finish.round.is_last:
        detail = "Its counter reached its total, and nothing fails after that."
    else:
        detail = "It says that its work is done, and nothing fails after that."
    stalls = run.facts.remarks("went-on")
    after = [counted(run.number, "earlier attempt")] if run.is_a_restart else []
    after += [f"it recovered from a stall of {duration(mark.seconds or 0)}" for mark in stalls[-1:]]
    return Wording(
        summary="The job finished" + (f", after {listed(after)}" if after else ""),
        detail=detail,
        evidence=[cite(sign) for sign in (ending.finish, ending.clean_exit, *stalls[-1:]) if sign],
    )
