from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.silence import common_host
from app.catalogue.advice import kernel_log, learn, workaround
from app.catalogue.entry import Wording, cite, cite_any, entry
from app.catalogue.phrases import Who, aftermath, hosts_of, one_or_many, who, with_exit
from parsers.facts import Wait


@entry("peer-lost", "A peer went away", "transport", "collect-evidence")
def peer_lost(cause: Cause, analysis: Analysis) -> Wording:
    """A connection to a peer dropped, and that peer's own failure is not in the logs.

    The ranks that report it are victims. The culprit is a rank that exited with no error of its own, or the host that
    all the reports point at.
    """
    run, lost = analysis.run, cause.culprits
    losses = [(s.process, s.wait) for s in analysis.states.that("waiting") if s.wait.ended == "lost-peer"]
    reports = [wait for _, wait in losses] or [fact for fact in cause.node.facts if isinstance(fact, Wait)]
    reporters, host = [process for process, _ in losses], common_host(run, losses)
    exits = [process.exit for process in lost if process.exit]
    evidence = [
        cite(exit, "It does not answer NCCL's RAS" if exit.tag == "ras" else f"{Who(lost)} exited")
        for exit in exits[:1]
    ]
    evidence += cite_any(next(map(run.coverage.last_line, lost), None), "Its last words")
    evidence += cite_any(reports, f"{Who(reporters)} lost the connection")
    return Wording(
        summary=f"{Who(lost)} went away{with_exit(next(iter(exits), None))}, and the logs do not say why"
        if lost
        else f"{Who(reporters)} lost {one_or_many(reporters, 'its', 'their')} connection to {host or 'a peer'}",
        detail=aftermath(analysis, lost) if lost else "The process at the other end exited or became unreachable.",
        evidence=evidence or [cite(cause.node.facts)],
        advice=[
            learn(
                f"Look at how {who(lost) if lost else host or 'the other end'} ended, and upload any log of that "
                "which is not here yet. The ranks that report a lost connection are victims."
            ),
            kernel_log([host, *hosts_of(lost)], "killed process|xid|link"),
            workaround("If the peer's node has nothing to show, run the job again without it."),
        ],
        why_not_cause="A connection closes whenever the process at its other end exits.",
    )
