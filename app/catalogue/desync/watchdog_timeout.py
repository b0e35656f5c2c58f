from collections.abc import Sequence

from app.analysis import Analysis
from app.analysis.model import Cause, ProcessState
from app.analysis.operations import chain_to
from app.catalogue.advice import SHARED_MEMORY, WITHOUT_P2P, evidence_for_next_time, learn
from app.catalogue.clues import Case, Clues
from app.catalogue.desync import backends
from app.catalogue.desync.busy import WAITS, WHEREABOUTS, WORK, longer_timeout
from app.catalogue.desync.paths import LONE_WAITER
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.frameworks import OTHER_BACKENDS, uses
from app.catalogue.phrases import Who, everyone_or_who, for_how_long, one_or_many, sentences, who
from app.catalogue.signs import provided
from app.catalogue.stalls import cite_waits, wait_chain
from app.job.index import group_by
from app.wording import clock_time, duration

_MOST_NAMED = 3
_CALLS_OF_A_START = 20


def _may_be_awaited(clues: Clues) -> bool:
    """A suspect; or rank 0, whose the lines with no rank usually are, unless it waited too."""
    states, processes = clues.case.analysis.states, clues.trail.processes
    first = processes[0] if processes else clues.run.by_rank.get(0)
    return first not in states.waits and (first is None or states.of[first].state in ("unseen", "behind"))


SIGNS = [
    *backends.SIGNS,
    *provided(lambda clues: [p.rank for p in clues.trail.processes] == [0], LONE_WAITER, of="peer"),
    *provided(_may_be_awaited, [*WAITS, *WORK]),
    *WHEREABOUTS[:1],
]


@entry("watchdog-timeout", "A collective timed out", "desync", "collect-evidence", signs=SIGNS)
def watchdog_timeout(cause: Cause, analysis: Analysis) -> Wording:
    """A collective timed out in any library, a hang detector fired, or the watchdog itself got stuck.

    A rank that reports a timeout is waiting, and so is a victim. This is the verdict only when the logs do not show for
    whom or why; ranks that said nothing are then suspects. Beside a better verdict it is a consequence.
    """
    waiters = [ProcessState(p, "waiting", wait) for p, wait in analysis.states.waits.items() if wait.ended == "timeout"]
    wording = (
        _of_waiters(analysis, waiters)
        if waiters
        else Wording("A collective timed out or was aborted", [cite(cause.node.facts)])
    )
    if cause.node.kind == "stall":
        wording.summary = f"A hang detector saw no progress for {duration(analysis.run.ending.quiet or 0)}"
        wording.detail = "Ranks move together, so which of them it noticed first, or killed, says nothing of the cause."
        wording.evidence = list(dict.fromkeys([cite(cause.node.facts), *wording.evidence]))
    elif all(fact.tag == "stuck-watchdog" for fact in cause.node.facts):
        wording.summary = f"The NCCL watchdog of {who(cause.node.processes)} got stuck"
        wording.detail = "Its thread was blocked, usually in a CUDA or NCCL call."
    idle, operations = analysis.graph.holders.idle, analysis.graph.operations
    has_strays = any(state.process.kind != "worker" for state in analysis.states.that("waiting"))
    unheard = [state.process for state in idle if state.state != "behind" and not has_strays]
    others = Who(unheard) if len(unheard) <= _MOST_NAMED else f"{len(unheard):,} others"
    wording.detail = sentences(wording.detail, f"{others} reported no wait." if unheard else None)
    wording.why_not_cause = "A rank that reports a timeout was waiting for another."
    wording.wait_chain = wait_chain(analysis, chain_to(operations, [state.process for state in idle]) or operations)
    if cause.role != "cause":
        return wording
    if waiters and cause.node.kind != "stall":
        wording.detail = sentences(
            wording.detail,
            f"The logs do not show who held {one_or_many([each.process for each in waiters], 'it', 'them')} up.",
        )
    wording.advice, wording.in_any_case = evidence_for_next_time(analysis), longer_timeout(Case(cause, analysis))
    is_early = all((waiter.wait.sequence or 0) <= _CALLS_OF_A_START for waiter in waiters)
    if is_early and not (
        analysis.run.work.rounds
        or uses(analysis.run, *OTHER_BACKENDS)
        or cause.node.kind == "stall"
        or analysis.run.facts.tagged("deepep")
    ):
        wording.advice[1:1] = [WITHOUT_P2P, SHARED_MEMORY]
    if cause.suspects:
        why = "the rank that does not time out is usually the one at fault"
        named = who(cause.suspects) if len(cause.suspects) <= _MOST_NAMED else "the suspects"
        wording.advice.insert(0, learn(f"Find the last lines of {named}, and upload them too: {why}."))
    return wording


def _of_waiters(analysis: Analysis, waiters: Sequence[ProcessState]) -> Wording:
    waiting, calls = [waiter.process for waiter in waiters], group_by(waiters, lambda waiter: waiter.wait.what)
    waits = [waiter.wait for waiter in waiters]
    began = min((wait.line.time - wait.waited for wait in waits if wait.line.time and wait.waited), default=None)
    waited, since = for_how_long(waits), f", since {clock_time(began)}" if began else ""
    return Wording(
        summary=f"{everyone_or_who(analysis, waiting)} timed out in "
        f"{waits[0].what if len(calls) == 1 else 'their collectives'}",
        detail=f"{one_or_many(waiting, 'It', 'They')} had waited{waited}{since}." if waited else "",
        evidence=[cite_waits(alike) for alike in calls[:3]],
    )
