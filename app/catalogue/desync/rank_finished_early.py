from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix
from app.catalogue.desync.paths import DECISIONS, LONE_WAITER, SAME_BATCHES, SAME_BATCHES_BY_FRAMEWORK
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.frameworks import uses
from app.catalogue.phrases import Who, aftermath, sentences, who
from app.catalogue.stalls import cite_waits
from parsers.facts import Exit

SIGNS = [*LONE_WAITER, *DECISIONS]


@entry("rank-finished-early", "A rank finished before the others", "desync", "fix-code", signs=SIGNS)
def rank_finished_early(cause: Cause, analysis: Analysis) -> Wording:
    """Some ranks left the training loop or exited cleanly while the others still ran collectives.

    The usual reasons are an uneven number of batches and a decision to stop that each rank takes for itself. An exit
    code of 0 hides it: torchrun lists only the ranks that were left waiting.
    """
    early = cause.node.processes
    waiters = [s for s in analysis.states.all if s.state == "waiting" and s.process not in early]
    waiters = [waiter for waiter in waiters if waiter.process.kind == "worker"] or waiters
    inferred = any(isinstance(fact, Exit) and fact.is_inferred for fact in cause.node.facts)
    note = "Its launcher neither stopped it nor listed it as failed" if inferred else f"{Who(early)} finished"
    return Wording(
        summary=f"{Who(early)} finished while {who([waiter.process for waiter in waiters])} "
        f"still ran {waiters[0].wait.what}",
        detail=sentences(
            "That is inferred from the launcher, which had no such worker left to stop." if inferred else None,
            aftermath(analysis, early),
        ),
        evidence=[cite(cause.node.facts, note), cite_waits(waiters)],
        advice=[
            next((each for name, each in SAME_BATCHES_BY_FRAMEWORK.items() if uses(analysis.run, name)), SAME_BATCHES),
            fix("If it chose to stop, decide that in one place for all ranks.", "dist.broadcast(stop_flag, src=0)"),
        ],
    )
