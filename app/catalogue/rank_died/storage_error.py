import re

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import IN_A_PHASE, errors_of, own_failure
from app.wording import code


@entry("storage-error", "Storage failed", "rank died", "fix-config", signs=IN_A_PHASE)
def storage_error(cause: Cause, analysis: Analysis) -> Wording:
    """A disk was full, a quota was reached, or a file system failed. `torch.save` reports it as "unexpected pos"."""
    errors = errors_of(cause)
    plain = next((error for error in errors if "unexpected pos" not in error.quote), errors[0])
    is_full = bool(re.search("space|quota|unexpected pos|writing|large", plain.quote))
    advice = [
        fix(
            "Free some space or raise the quota, for checkpoints and for caches and `/tmp` alike.",
            "df -h . /tmp ~/.cache",
        )
        if is_full
        else learn("Check that the file system is mounted and healthy on that node, then run the job again."),
        fix("Keep compiler caches on the node's own disk.", "export TRITON_CACHE_DIR=/tmp/triton"),
    ]
    wording = own_failure(cause, analysis, f"hit a storage error: {code(plain.quote.strip(':] '))}", advice)
    wording.action = None if is_full else "retry"
    return wording
