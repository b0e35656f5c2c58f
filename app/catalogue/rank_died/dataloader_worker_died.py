from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import detail_of, own_failure


@entry("dataloader-worker-died", "A data-loading worker died", "rank died", "fix-config")
def dataloader_worker_died(cause: Cause, analysis: Analysis) -> Wording:
    """One of a rank's data-loading processes died or timed out, and the logs give no more specific reason.

    An exception that a worker merely passes on to its rank is `rank-exception`.
    """
    how = detail_of(cause, "how").removeprefix("is ")
    advice = [
        fix(
            "Give the job more RAM and shared memory, or use fewer workers: "
            "one that is killed has usually run out of memory."
        ),
        learn("`num_workers=0` shows a worker's own error in the rank. It is for finding the error, not a fix."),
    ]
    return own_failure(cause, analysis, f"lost a data-loading worker{f' ({how})' if how else ''}", advice)
