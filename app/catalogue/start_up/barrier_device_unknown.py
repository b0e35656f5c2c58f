from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, workaround
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of
from app.catalogue.phrases import who
from app.wording import sentence


@entry("barrier-device-unknown", "A barrier had to guess its GPU", "start-up", "fix-code", words_notes=True)
def barrier_device_unknown(cause: Cause, analysis: Analysis) -> Wording:
    """The job stops at a barrier that had to guess which GPU to use.

    The guess is the rank modulo the visible GPUs, and is right under the usual layout, so countless healthy jobs print
    this warning. It is the verdict only when the job stops there, and certain only when a guess is shown to be wrong.
    """
    first = errors_of(cause)[0]
    wording = Wording(
        summary="The job stopped at a barrier that had to guess its GPU",
        detail="A wrong guess hangs the barrier, and nothing shows that the job got past this one. "
        "But healthy jobs print the warning too, so it is a lead and not a proof.",
        evidence=[cite(cause.node.facts)],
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
        wording.summary = f"A barrier guessed the wrong GPU on {who(cause.node.processes)}"
        wording.detail = (
            f"{sentence(author.name)} uses GPU {author.gpu}, but its barrier ran on GPU {first.gpu}, "
            "and the job got no further."
        )
    return wording
