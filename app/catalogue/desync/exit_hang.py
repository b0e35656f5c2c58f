from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import catch_the_stacks, fix
from app.catalogue.entry import Wording, cite, cite_any, entry
from app.catalogue.stalls import stacks_side_by_side

_AFTER_TRAINING = "Training finished, but the job did not exit", "The work was done, so its results are probably sound."
_AT_THE_EXIT_BARRIER = (
    "One node's workers finished, and another node's did not",
    "torchrun waits five minutes for the other nodes before it gives up.",
)


@entry("exit-hang", "The job hung on its way out", "desync", "fix-code")
def exit_hang(cause: Cause, analysis: Analysis) -> Wording:
    """Training finished, and then the job did not exit.

    The result is usually sound. What hangs is the teardown: a last barrier that not every rank calls,
    `destroy_process_group` with work in flight, or a thread or loader worker that never ends.
    """
    finish = analysis.run.ending.finish
    summary, detail = _AFTER_TRAINING if finish else _AT_THE_EXIT_BARRIER
    return Wording(
        summary=summary,
        detail=detail,
        evidence=[*cite_any(finish, "Training finished"), cite(cause.node.facts[0], "The job was still there later")],
        advice=[
            fix(
                "End every rank the same way, after any work that only rank 0 does.",
                "dist.barrier(); dist.destroy_process_group()",
            ),
            fix("Close what outlives training: loader workers, logging and upload threads, asynchronous checkpoints."),
            catch_the_stacks(),
        ],
        comparison=stacks_side_by_side(analysis, cause.culprits),
    )
