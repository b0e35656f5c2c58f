from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import own_failure
from app.wording import code, shortened


@entry("version-mismatch", "Builds do not fit together", "start-up", "fix-config")
def version_mismatch(cause: Cause, analysis: Analysis) -> Wording:
    """The driver, CUDA, NCCL or framework builds do not fit together, or do not fit the GPU."""
    advice = [
        fix(
            "Use a PyTorch build that the driver and the GPU support, "
            "extensions built against that PyTorch, and only one NCCL."
        ),
        fix("Run the same image or environment on every node."),
        learn(
            "Compare these on each node.",
            "nvidia-smi; python -c 'import torch; "
            "print(torch.__version__, torch.version.cuda, torch.cuda.nccl.version())'",
        ),
    ]
    wording = own_failure(cause, analysis, "", advice)
    wording.summary = f"The software does not fit together: {code(shortened(cause.node.facts[0].quote))}"
    return wording
