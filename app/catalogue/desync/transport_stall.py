from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.operations import chain_to
from app.catalogue.advice import adapter, kernel_log, learn
from app.catalogue.clues import Clues
from app.catalogue.entry import Wording, entry
from app.catalogue.frameworks import OTHER_BACKENDS, uses
from app.catalogue.phrases import everyone_or_who, hosts_of
from app.catalogue.signs import provided
from app.catalogue.stalls import cite_waits, wait_chain
from app.catalogue.start_up.first_collective_stall import SIGNS, things_to_rule_out


def _is_first(clues: Clues) -> bool:
    return clues.case.cause.node.operations[0].first.sequence == 1


@entry(
    "transport-stall",
    "Every rank is stuck in the same collective",
    "desync",
    "collect-evidence",
    signs=provided(_is_first, SIGNS),
)
def transport_stall(cause: Cause, analysis: Analysis) -> Wording:
    """Every member of a group is shown inside the same collective, and none completes it.

    Nobody is absent, so the data is not getting through, a GPU is stuck in an earlier kernel, or the ranks differ in
    something that the log does not show, such as a type or a root. In the job's very first collective it is nearly
    always the transport.
    """
    (operation,), waiting = cause.node.operations, cause.node.processes
    is_first = operation.first.sequence == 1
    late = [
        learn(
            "Run nccl-tests on the same nodes. If that hangs or is slow too, halve the nodes to find the bad link; "
            "if not, suspect a kernel of the job's that never returned.",
            "all_reduce_perf -b 8 -e 1G -f 2 -g 1",
        ),
        kernel_log(hosts_of(waiting), f"xid|nvrm|{adapter(analysis.run)}"),
        learn("Have the dumps show which GPU never began it.", "export TORCH_NCCL_ENABLE_TIMING=1"),
    ]
    advice = things_to_rule_out(analysis.run) if is_first else late
    if uses(analysis.run, *OTHER_BACKENDS):
        test = "Run a bare all-reduce on the same nodes. If it hangs too, it is the fabric; if not, the job's kernels."
        advice = [learn(test)]
    return Wording(
        summary=f"{everyone_or_who(analysis, waiting)} entered {operation.first.what}, and it never completed",
        detail="It was the group's first collective, so its transport has never worked."
        if is_first
        else "No rank is missing, so the logs blame none. Suspect the fabric, or a GPU stuck in an earlier kernel.",
        evidence=[cite_waits(operation.waiters)],
        advice=advice,
        wait_chain=wait_chain(analysis, [*chain_to(analysis.graph.operations, waiting), operation]),
        phase="starting" if is_first else "",
        action="fix-config" if is_first else None,
    )
