from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, workaround
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import detail_of
from app.catalogue.phrases import on_hosts
from app.catalogue.signs import Sign

SIGNS = [
    Sign(
        shows="Multi-node NVLink has no IMEX channel",
        line=r"MNNVL \(cliqueSize \d+\) is available but not \w+",
        phase="starting",
        why="The nodes are joined by NVLink, and the job has no working IMEX channel to use it through",
        fix=fix(
            "Have the IMEX service running on every node, with its channel device visible to the job.",
            "systemctl status nvidia-imex; ls /dev/nvidia-caps-imex-channels",
        ),
        then=[workaround("Or go without NVLink between nodes, which is slower.", "export NCCL_MNNVL_ENABLE=0")],
    )
]


@entry("p2p-failure", "GPU peer-to-peer set-up failed", "transport", "fix-config", signs=SIGNS)
def p2p_failure(cause: Cause, analysis: Analysis) -> Wording:
    """NCCL could not set up peer-to-peer or NVLS between a node's GPUs. PyTorch calls it an unhandled CUDA error."""
    nvls = detail_of(cause, "nvls")
    what = "NVLS multicast" if nvls else "peer-to-peer access between GPUs"
    return Wording(
        summary=f"NCCL could not set up {what}{on_hosts(cause.node.processes)}",
        detail="This is the node's set-up, not a fault in a kernel.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix("Restart the fabric manager, or the node.", "systemctl restart nvidia-fabricmanager")
            if nvls
            else fix(
                "Check ACS and the IOMMU, and that the ranks can see each other's GPUs and share an IPC namespace."
            ),
            workaround(
                "Run without it for now. `NCCL_IB_DISABLE` has nothing to do with it.",
                f"export {'NCCL_NVLS_ENABLE=0' if nvls else 'NCCL_P2P_DISABLE=1'}",
            ),
        ],
    )
