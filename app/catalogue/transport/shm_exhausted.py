from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, workaround
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of


@entry(
    "shm-exhausted", "Shared memory ran out, or was missing", "transport", "fix-config", tags=["shm-segment-missing"]
)
def shm_exhausted(cause: Cause, analysis: Analysis) -> Wording:
    """`/dev/shm` is too small or full, for NCCL or for the data loader. Docker's default is 64 MB.

    It can read as "No space left on device", or show only as a bus error. A segment that is missing is another
    matter, which more space does not cure.
    """
    if cause.node.tag == "shm-segment-missing":
        return Wording(
            summary="A shared memory segment was missing",
            why="A peer had made it, so something removed it, or the ranks do not share one `/dev/shm`",
            evidence=[cite(cause.node.facts)],
            advice=[
                fix(
                    "Set `RemoveIPC=no` in the node's logind.conf: systemd otherwise clears a user's segments at "
                    "logout."
                ),
                fix("If the ranks run in separate containers, give them one `/dev/shm`, as with `--ipc=host`."),
            ],
        )
    stated = any("Bus error" not in error.quote for error in errors_of(cause))
    guess = "That is what touching a mapping with no space behind it looks like. So does a mapped file that was cut."
    return Wording(
        summary="Shared memory ran out" if stated else "A bus error suggests that shared memory ran out",
        detail="It is `/dev/shm` that is full, not a disk." if stated else guess,
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "Enlarge it: under Docker `--shm-size=10g` or `--ipc=host`, "
                "under Kubernetes a memory-backed `emptyDir` at `/dev/shm`."
            ),
            learn("Check its size from inside the job.", "df -h /dev/shm"),
            workaround("`NCCL_SHM_DISABLE=1`, or fewer loader workers, only sidesteps it."),
        ],
    )
