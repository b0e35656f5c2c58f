from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import WHO_STANDS_APART, catch_the_stacks, fix
from app.catalogue.clues import Clues
from app.catalogue.desync.busy import WAITS, WHEREABOUTS
from app.catalogue.entry import Wording, cite, cite_any, entry
from app.catalogue.signs import Match, Sign
from app.catalogue.stalls import stacks_side_by_side
from app.wording import code

_AFTER_TRAINING = "Training finished, but the job did not exit", "The work was done, so its results are probably sound."
_AT_THE_EXIT_BARRIER = (
    "One node's workers finished, and another node's did not",
    "torchrun waits five minutes for the other nodes before it gives up.",
)


def _other_threads(clues: Clues) -> Match | None:
    """A stack does not say which of them are daemons, but those that run the user's code come first."""
    named = [thread for thread in clues.trail.threads[1:] if thread.name and not thread.is_loader]
    own = [t for t in named if all(f.owner == "user" or "threading" in f.file for f in t.frames)] or named
    names = " or ".join(code(thread.name) for thread in own[:3])
    return Match([cite(own[0].lines[0], "That thread")], {"threads": names}) if own else None


SIGNS = [
    Sign(
        shows="`destroy_process_group` blocks, in a job that captured CUDA graphs",
        frame=r":destroy_process_group$",
        given=r"(?i)cuda.?graph|reduce-overhead|graph capture|captur\w+ .{0,30}graph",
        phase="exiting",
        why="{Who} {was} in `destroy_process_group`, which blocks while CUDA graphs that captured collectives exist",
        fix=fix(
            "Release the CUDA graphs before `destroy_process_group`. A last barrier does not help.",
            "graph.reset(); del graph; torch.cuda.synchronize()",
        ),
    ),
    *(
        Sign(
            shows=shows,
            frame=frame,
            anywhere=anywhere,
            phase="exiting",
            why="DeepSpeed's exit handler writes its Triton cache under a file lock, which can hang on NFS",
            fix=fix("Keep that cache on the node's own disk.", "export TRITON_CACHE_DIR=/tmp/triton"),
            action="fix-config",
        )
        for shows, frame, anywhere in (
            ("A stack in DeepSpeed's exit handler", r"deepspeed/.*triton/matmul_ext", ""),
            ("DeepSpeed warns that its Triton cache is on NFS", "", r"DeepSpeed Triton autotune.{0,300}NFS"),
        )
    ),
    *WAITS,
    Sign(
        shows="The interpreter waits for a thread that the stacks name",
        frame=r"threading\.py:_shutdown",
        when=_other_threads,
        phase="exiting",
        why="{Who} {was} waiting on its way out for a thread that never ends: {threads}",
        fix=fix("Stop that thread before the script ends, or make it a daemon."),
    ),
    Sign(
        shows="The interpreter waits for a thread or a child",
        frame=r"threading\.py:_shutdown|multiprocessing/util\.py:_exit_function",
        phase="exiting",
        why="{Who} {was} waiting on its way out for a thread or a child process that never ends",
        fix=fix("Stop that thread or child before the script ends, or make it a daemon."),
    ),
    Sign(
        shows="Other work was begun after training",
        when=lambda clues: clues.phase not in ("", "exiting", "training"),
        why="{Who} {was} {doing} after training{at}, and did not come back from that",
        fix=catch_the_stacks(WHO_STANDS_APART),
        action="collect-evidence",
    ),
    *WHEREABOUTS[:1],
]


@entry("exit-hang", "The job hung on its way out", "desync", "fix-code", signs=SIGNS)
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
