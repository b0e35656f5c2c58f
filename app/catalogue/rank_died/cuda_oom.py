from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, workaround
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import errors_of, own_failure


@entry("cuda-oom", "A rank ran out of GPU memory", "rank died", "fix-config")
def cuda_oom(cause: Cause, analysis: Analysis) -> Wording:
    """A rank could not allocate GPU memory, in PyTorch or in NCCL. Its peers' later timeouts are symptoms.

    An error that the job outlived, as in a search for the batch size, is no cause. Nor is an absurd size after a
    timeout, which is garbage from an aborted collective.
    """
    errors = errors_of(cause)
    first = next((error for error in errors if "wanted" in error.details), errors[0])
    wanted, free, capacity = map(first.details.get, ("wanted", "free", "capacity"))
    in_nccl = any("NCCL" in error.line.text or "CUDA calloc" in error.line.text for error in errors)
    advice = [
        fix("Lower the batch size or sequence length per GPU, or use activation checkpointing or sharding."),
        learn(
            "Check that no other process uses that GPU, and that the ranks do not all allocate on GPU 0.", "nvidia-smi"
        ),
        workaround(
            "If much is reserved but unallocated, this eases fragmentation.",
            "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
        ),
    ]
    if in_nccl:
        advice.insert(
            0,
            fix(
                "NCCL allocates outside PyTorch's cache, so leave it room: "
                "create communicators early, or empty the cache first."
            ),
        )
    room = f"GPU {first.gpu} had {free} free of {capacity}." if free and first.gpu is not None else ""
    return own_failure(
        cause, analysis, f"ran out of GPU memory{f' asking for {wanted}' if wanted else ''}", advice, room
    )
