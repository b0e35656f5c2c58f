from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite_any, entry
from app.catalogue.failures import own_failure
from app.catalogue.phrases import code, without_numbers
from app.wording import shortened


@entry("cuda-error", "A GPU kernel failed", "rank died", "fix-code")
def cuda_error(cause: Cause, analysis: Analysis) -> Wording:
    """A kernel faulted: an illegal access, a device-side assert, or a failed launch.

    CUDA reports it late, so the traceback's line, or the NCCL watchdog, is only where it was noticed.
    """
    first = cause.node.facts[0]
    advice = [
        learn(
            "Run again with synchronous launches, so that the traceback shows the kernel at fault.",
            "export CUDA_LAUNCH_BLOCKING=1",
        ),
        fix("Check indices and labels against their ranges: embeddings, class counts, gathers."),
        learn("If it follows one GPU from job to job, look for Xid lines in that node's kernel log."),
    ]
    wording = own_failure(
        cause, analysis, f"hit a CUDA error: {code(shortened(first.quote.removeprefix('CUDA error: '), 80))}", advice
    )
    if cause.node.kind == "outside":  # The driver's word comes first, and a rank's own says more.
        wording.evidence += cite_any([fact for fact in analysis.run.facts.tagged("cuda-error") if fact.by == "worker"])
    wording.signature = without_numbers(first.quote)
    return wording
