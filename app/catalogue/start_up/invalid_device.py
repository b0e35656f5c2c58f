from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import own_failure


@entry("invalid-device", "A rank asked for a GPU that is not there", "start-up", "fix-config")
def invalid_device(cause: Cause, analysis: Analysis) -> Wording:
    """A rank asked for a GPU that it cannot see. Despite the CUDA boilerplate in the message, no kernel is at fault."""
    advice = [
        fix(
            "Start no more ranks on a node than it has GPUs, "
            "and choose the GPU by `LOCAL_RANK`, not by the global rank."
        ),
        learn(
            "See what the job itself can see: the scheduler or `CUDA_VISIBLE_DEVICES` may hide some.",
            "python -c 'import torch; print(torch.cuda.device_count())'",
        ),
    ]
    return own_failure(cause, analysis, "asked for a GPU that is not there", advice)
