from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.waits import stack_line
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, cite_any, entry
from app.catalogue.failures import IN_A_PHASE, errors_of, own_failure
from app.catalogue.phrases import Who
from app.catalogue.signs import Sign
from parsers.facts import Exit, Stack
from parsers.frames import user_frame

SIGNS = [
    Sign(
        shows="Libfabric aborts a process that forks",
        anywhere=r"to the fork\(\) system call to create a child process",
        when=lambda clues: clues.uses("EFA"),
        why="Libfabric aborted {who} because it forked, as a loader does, after memory had been registered for RDMA",
        fix=fix("Tell Libfabric that the job forks.", "export FI_EFA_FORK_SAFE=1 RDMAV_FORK_SAFE=1"),
        then=[fix("Or start the loader's workers by spawning.", 'DataLoader(…, multiprocessing_context="spawn")')],
        action="fix-config",
    ),
    *IN_A_PHASE,
]


@entry("rank-crashed", "A rank crashed in native code", "rank died", "fix-code", signs=SIGNS)
def rank_crashed(cause: Cause, analysis: Analysis) -> Wording:
    """A rank died in native code of its own accord: SIGSEGV, SIGABRT, SIGFPE or SIGILL.

    SIGABRT is also how the NCCL watchdog ends a rank that waited too long, and that is no crash. Where the log
    begins too late to tell the two apart, the ranks that aborted are only suspects.
    """
    run, crashed = analysis.run, set(cause.node.processes)
    stacks = [stack for stack in run.facts(Stack) if run.process_of(stack) in crashed or not run.worker_of(stack.line)]
    frame = user_frame(stacks[0].frames) if stacks else None
    advice = [
        fix(f"Look at the native code that `{frame}` calls.")
        if frame
        else learn("Have Python print where it crashed.", "export PYTHONFAULTHANDLER=1"),
        fix(
            "Check that PyTorch, NCCL and every compiled extension are built for each other "
            "and for this CPU and GPU. No NCCL setting will help."
        ),
    ]
    exit = next((fact for fact in cause.node.facts if isinstance(fact, Exit)), None)
    wording = own_failure(
        cause, analysis, f"crashed with {exit or 'SIGABRT'}{f' in `{frame}`' if frame else ''}", advice
    )
    words = [fact for fact in run.facts.tagged("rank-crashed", "fatal-signal") if fact.line is not cause.node.line]
    wording.evidence += cite_any(words)
    wording.evidence += [cite(stack_line(stack), "Its stack") for stack in stacks[:1]]
    if cause.confidence == "low" and not errors_of(cause):
        wording.summary = f"{Who(cause.suspects)} aborted, and the log begins too late to show why"
        wording.detail = "The NCCL watchdog aborts the ranks that waited too long, so an abort often marks a victim."
        wording.advice.insert(0, learn("Upload the whole log. A rank prints its reason just before it aborts."))
        wording.action = "collect-evidence"
    return wording
