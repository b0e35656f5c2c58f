from collections.abc import Sequence

from app.analysis import Analysis
from app.analysis.model import Cause, ProcessState
from app.analysis.operations import chain_to
from app.catalogue.advice import evidence_for_next_time, learn, workaround
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.phrases import Who, everyone_or_who, for_how_long, one_or_many, sentences, who
from app.catalogue.stalls import cite_waits, wait_chain
from app.job.index import group_by
from app.wording import clock_time

_LONGER_TIMEOUT = workaround(
    "A longer `timeout=` in `init_process_group` helps only if some rank's work is slow and does finish. "
    "The heartbeat variables are not that timeout."
)


@entry("watchdog-timeout", "A collective timed out", "desync", "collect-evidence")
def watchdog_timeout(cause: Cause, analysis: Analysis) -> Wording:
    """A collective timed out under NCCL or Gloo, or the watchdog itself got stuck.

    A rank that reports a timeout is waiting, and so is a victim. This is the verdict only when the logs do not show for
    whom or why; ranks that said nothing are then suspects. Beside a better verdict it is a consequence.
    """
    waiters = [ProcessState(p, "waiting", wait) for p, wait in analysis.states.waits.items() if wait.ended == "timeout"]
    wording = (
        _of_waiters(analysis, waiters)
        if waiters
        else Wording("A collective timed out or was aborted", [cite(cause.node.facts)])
    )
    if all(fact.tag == "stuck-watchdog" for fact in cause.node.facts):
        wording.summary = f"The NCCL watchdog of {who(cause.node.processes)} got stuck"
        wording.detail = "Its thread was blocked, usually in a CUDA or NCCL call."
    idle, operations = analysis.graph.holders.idle, analysis.graph.operations
    unheard = [state.process for state in idle if state.state != "behind"]
    wording.detail = sentences(wording.detail, f"{Who(unheard)} reported no wait." if unheard else None)
    wording.advice = [*evidence_for_next_time(analysis), _LONGER_TIMEOUT]
    if cause.suspects:
        why = "the rank that does not time out is usually the one at fault"
        wording.advice.insert(0, learn(f"Find the last lines of {who(cause.suspects)}, and upload them too: {why}."))
    wording.wait_chain = wait_chain(analysis, chain_to(operations, [state.process for state in idle]) or operations)
    wording.why_not_cause = "A rank that reports a timeout was waiting for another."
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
        signature=waits[0].operation,
    )
