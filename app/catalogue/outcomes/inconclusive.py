import shlex

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import WHO_STANDS_APART, evidence_for_next_time, learn
from app.catalogue.clues import Clues
from app.catalogue.desync.busy import WAITS, WHEREABOUTS
from app.catalogue.entry import Wording, cite_any, cite_unique, entry
from app.catalogue.outcomes.running import still_running
from app.catalogue.phrases import Who, with_exit
from app.catalogue.signs import provided
from app.catalogue.stalls import stacks_side_by_side
from app.wording import duration
from parsers.facts import Error

_COULD_BE_ANYTHING = "A silent hang looks like this, and so does a job that is still running or an excerpt."


def _is_hung(clues: Clues) -> bool:
    return bool(clues.run.ending.quiet or clues.case.analysis.states.stacks)


SIGNS = provided(_is_hung, [*WAITS, *WHEREABOUTS[:1]])


@entry("inconclusive", "The logs do not say", "none", "collect-evidence", signs=SIGNS)
def inconclusive(cause: Cause, analysis: Analysis) -> Wording:
    """Something is wrong, or the log just stops, and no other entry is supported.

    The report shows the earliest error, the ranks that stand out, and what to collect next time.
    """
    run, ending = analysis.run, analysis.run.ending
    errors = [
        fact
        for fact in analysis.states.troubles
        if isinstance(fact, Error) and fact.handling != "mentioned" and fact.by != "system"
    ]
    errors = errors or [fact for fact in analysis.states.troubles if isinstance(fact, Error) and fact.tag == "nccl"]
    exits = [exit for exit in ending.bad_exits if not exit.is_stop]
    failed = analysis.states.ranks_that("failed", "died")
    if not (errors or exits or ending.quiet or run.exit_code) and (running := still_running(run)):
        return running
    advice = evidence_for_next_time(analysis)
    if ending.quiet:
        summary = f"The job showed no sign of work for {duration(ending.quiet)}, and the logs do not say why"
    elif errors or exits or run.exit_code:
        failure = f"{Who(failed)} failed{with_exit(failed[0].exit)}" if failed else "The job failed"
        summary = f"{failure}, and the logs do not say why"
        advice = [
            learn("Upload every rank's stdout and stderr, from the start: the first error is often on another node."),
            learn(
                "Keep the last lines of a dying process, and its stack.",
                "export PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1 NCCL_DEBUG=INFO",
            ),
        ]
    else:
        summary = "The log stops, with no error and no sign of an end"
        advice.insert(
            0,
            learn(
                f"If the job is hanging now, gather its stacks on each node and upload them. {WHO_STANDS_APART}",
                "ranklane collect --pid LAUNCHER_PID",
            ),
        )
    for kept in run.facts.tagged("evidence-kept")[-1:]:
        command = f"ranklane analyze {shlex.quote(kept.details['folder'])}"
        advice = [learn("`ranklane run` kept more than this log shows. Diagnose its folder.", command)]
    last = (
        run.work.halt
        or ending.last_activity
        or next((line for line in reversed(run.lines) if line.kind != "launcher"), None)
    )
    evidence = cite_any(errors[:1], "The earliest error")
    evidence += cite_any(exits[:1], "An exit with no reason given")
    evidence += cite_unique(run.coverage.strays, most=2)
    if not errors:
        evidence += cite_any(last, "Its last progress" if run.work.halt else "Where its output ends")
    return Wording(
        summary=summary,
        detail="" if errors or exits or ending.quiet else _COULD_BE_ANYTHING,
        evidence=evidence,
        advice=advice,
        comparison=stacks_side_by_side(analysis, cause.suspects),
    )
