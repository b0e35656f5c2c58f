from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, workaround
from app.catalogue.clues import Clues
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of
from app.catalogue.phrases import who
from app.catalogue.signs import Match, Sign
from app.job.index import group_by
from app.wording import sentence


def _guessed_another_gpu(clues: Clues) -> Match | None:
    """Unless each process sees only its own GPU, which is then number 0."""
    guesses = ((clues.run.process_of(guess), guess) for guess in errors_of(clues.case.cause) if guess.gpu)
    for process, guess in guesses:
        if process.local_rank not in (None, guess.gpu) and not guess.is_external:
            words = {"Who": sentence(process.name), "local": str(process.local_rank), "gpu": str(guess.gpu)}
            return Match([cite(guess)], words)
    return None


SIGNS = [
    Sign(
        shows="The guess is not the local rank",
        when=_guessed_another_gpu,
        phase="starting",
        why="{Who} is local rank {local} on its node, but its barrier ran on GPU {gpu}",
    )
]


@entry(
    "barrier-device-unknown", "A barrier had to guess its GPU", "start-up", "fix-code", words_notes=True, signs=SIGNS
)
def barrier_device_unknown(cause: Cause, analysis: Analysis) -> Wording:
    """The job stops at a barrier that had to guess which GPU to use.

    The guess is the rank modulo the visible GPUs, and is right under the usual layout, so countless healthy jobs print
    this warning. The barrier itself may return, so only a step of training clears it. It is the verdict where nothing
    else explains a job that took no step, and certain only when a guess is shown to be wrong.
    """
    first = errors_of(cause)[0]
    wording = Wording(
        summary="The job stopped at a barrier that had to guess its GPU",
        detail="A wrong guess hangs the barrier or the next collective, and no step followed this one. "
        "But healthy jobs print the warning too, so it is a lead and not a proof.",
        evidence=[cite(alike) for alike in group_by(errors_of(cause), lambda guess: guess.gpu)[:2]],
        advice=[
            fix(
                "Choose the GPU before the first collective, and tell the process group.",
                "torch.cuda.set_device(local_rank); "
                "dist.init_process_group(device_id=torch.device('cuda', local_rank))",
            ),
            fix("Under Accelerate or a trainer, create it before a dataset library can call a barrier."),
            workaround(
                "Or name the GPU in the barrier itself. Downgrading PyTorch only hides the message.",
                "dist.barrier(device_ids=[local_rank])",
            ),
        ],
        why_not_cause="Healthy jobs print this too, and nothing shows that this one stopped there.",
    )
    if cause.role != "cause":
        wording.summary, wording.detail = "A barrier had to guess its GPU", ""
    elif first.is_external:
        author = analysis.run.process_of(first)
        wording.phase = "starting"
        wording.summary = f"A barrier guessed the wrong GPU on {who(cause.node.processes)}"
        wording.why = f"{sentence(author.name)} uses GPU {author.gpu}, but its barrier ran on GPU {first.gpu}"
        wording.detail = "No step followed."
    return wording
