from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.operations import chain_to
from app.catalogue.advice import kernel_log, learn, nccl_debug, workaround
from app.catalogue.entry import Wording, entry
from app.catalogue.phrases import everyone_or_who, hosts_of
from app.catalogue.stalls import cite_waits, wait_chain


@entry("transport-stall", "Every rank is stuck in the same collective", "desync", "collect-evidence")
def transport_stall(cause: Cause, analysis: Analysis) -> Wording:
    """Every member of a group is shown inside the same collective, and none completes it.

    Nobody is absent, so the data is not getting through, a GPU is stuck in an earlier kernel, or the ranks differ in
    something that the log does not show, such as a type or a root. In the job's very first collective it is nearly
    always the transport.
    """
    (operation,), waiting = cause.node.operations, cause.node.processes
    is_first = operation.first.sequence == 1
    peer_to_peer = [
        workaround(
            "On one host, try without PCIe peer-to-peer. "
            "If that works, try `NCCL_P2P_LEVEL=NVL`, and check ACS and the IOMMU.",
            "export NCCL_P2P_DISABLE=1",
        ),
        learn(
            "In a container, check that shared memory is not tiny; try `--shm-size=10g --ulimit memlock=-1`.",
            "df -h /dev/shm",
        ),
    ]
    network = [
        learn(
            "Across hosts, test the fabric on these nodes with nccl-tests, "
            "and check `NCCL_SOCKET_IFNAME` and `NCCL_IB_HCA`."
        )
    ]
    early = [*(peer_to_peer + network if len(analysis.run.hosts) <= 1 else network + peer_to_peer), nccl_debug()]
    late = [
        kernel_log(hosts_of(waiting), "xid|nvrm|mlx5"),
        *network,
        learn("Have the dumps show which GPU never began it.", "export TORCH_NCCL_ENABLE_TIMING=1"),
    ]
    return Wording(
        summary=f"{everyone_or_who(analysis, waiting)} entered {operation.first.what}, and it never completed",
        detail="It was the group's first collective, so its transport has never worked."
        if is_first
        else "No rank is missing, so the logs blame none. Suspect the fabric, or a GPU stuck in an earlier kernel.",
        evidence=[cite_waits(operation.waiters)],
        advice=early if is_first else late,
        wait_chain=wait_chain(analysis, [*chain_to(analysis.graph.operations, waiting), operation]),
        action="fix-config" if is_first else None,
    )
