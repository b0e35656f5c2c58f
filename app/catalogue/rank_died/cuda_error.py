from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, kernel_log, learn
from app.catalogue.entry import Wording, cite_any, entry
from app.catalogue.failures import own_failure
from app.catalogue.signs import Sign
from app.wording import code, shortened

SIGNS = [
    Sign(
        shows="An Intel GPU is lost",
        line=r"UR_RESULT_ERROR_DEVICE_LOST",
        why="The driver reset the GPU of {who}, as it does when a kernel faults or does not return",
        fix=kernel_log([], "xe |i915"),
        action="collect-evidence",
    ),
    Sign(
        shows="A kernel's assertion on an index or a label",
        anywhere=r"Assertion `[^`]*(?:n_classes|srcSelectDimSize|index out of bounds)[^`]*` failed",
        why="An index or a label was outside its range{after}",
        fix=fix(
            "Check token ids against the embedding's size and labels against the number of classes, in the dataset."
        ),
        then=[learn("This makes the traceback show which.", "export CUDA_LAUNCH_BLOCKING=1")],
    ),
]


@entry("cuda-error", "A GPU kernel failed", "rank died", "fix-code", tags=["device-lost"], signs=SIGNS)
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
        learn("If it follows one GPU from job to job, look for the driver's errors in that node's kernel log."),
    ]
    message, kind = first.quote.removeprefix("CUDA error: "), "GPU" if first.tag == "device-lost" else "CUDA"
    wording = own_failure(
        cause,
        analysis,
        f"hit a {kind} error: {code(shortened(message, 80))}",
        advice,
    )
    if cause.node.kind == "outside":  # The driver's word comes first, and a rank's own says more.
        wording.evidence += cite_any([fact for fact in analysis.run.facts.tagged("cuda-error") if fact.by == "worker"])
    return wording
