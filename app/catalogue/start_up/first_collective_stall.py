from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.waits import stack_line
from app.catalogue.advice import SHARED_MEMORY, WITHOUT_P2P, fix, kernel_log, learn, nccl_debug, workaround
from app.catalogue.clues import Clues
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.signs import Match, Sign
from app.catalogue.stalls import how_sure
from app.job.run import Run
from app.report import Advice
from parsers.facts import Setting, Stack

_MEANWHILE = workaround("Until then, run without peer-to-peer, which is slower.", "export NCCL_P2P_DISABLE=1")
_THE_CURE = fix("If that is it, have ACS and the IOMMU turned off on that host. On RTX 4090s only the variable helps.")
_OVER_SOCKETS = learn(
    "Run it once over plain sockets. If it then trains, the fabric or its set-up is at fault; "
    "if not, check that `NCCL_SOCKET_IFNAME` names an interface that joins the hosts.",
    "export NCCL_NET=Socket",
)


def _goes_by(transport: str, clues: Clues) -> Match | None:
    links = [each for each in clues.run.facts(Setting) if each.name == "transport" and transport in each.value]
    return Match([cite(links, "How NCCL connected them")]) if links else None


SIGNS = [
    Sign(
        shows="The kernel logs an IOMMU page fault",
        anywhere=r"AMD-Vi: Event logged \[IO_PAGE_FAULT|\bIO_PAGE_FAULT|DMAR: \[DMA \w+.{0,80}fault",
        phase="starting",
        why="The IOMMU blocks the GPUs' direct transfers to each other, as its page faults in the kernel's log show",
        fix=fix("Turn the IOMMU and ACS off on that host, in its BIOS or with `amd_iommu=off` or `intel_iommu=off`."),
        then=[_MEANWHILE],
    ),
    Sign(
        shows="RCCL misses `iommu=pt`",
        anywhere=r'Missing "iommu=pt" from kernel command line',
        phase="starting",
        why="The host's kernel runs without `iommu=pt`, which can block the GPUs' direct transfers, "
        "though healthy hosts warn of it too",
        fix=fix("Add `iommu=pt` to the kernel's command line on that host, and reboot it."),
        then=[_MEANWHILE],
    ),
    Sign(
        shows="Every rank loses its Intel GPU",
        anywhere=r"UR_RESULT_ERROR_DEVICE_LOST",
        phase="starting",
        why="The collective's kernel never returned, so the driver reset the GPU of every rank",
        fix=workaround("Have oneCCL use its ring algorithm.", "export CCL_ALLREDUCE=ring"),
        then=[workaround("Or go back to an older oneCCL."), kernel_log([], "timedout job")],
    ),
    Sign(
        shows="GPUDirect RDMA is forced between hosts",
        anywhere=r"NCCL_NET_GDR_LEVEL set by environment to (?!LOC|0\b)\w+",
        when=lambda clues: len(clues.run.hosts) > 1,
        phase="starting",
        why="`NCCL_NET_GDR_LEVEL` overrides NCCL's own choice of GPUDirect RDMA, and no data has crossed that way",
        fix=fix("Remove the forced `NCCL_NET_GDR_LEVEL`, so that NCCL chooses.", "unset NCCL_NET_GDR_LEVEL"),
        then=[_OVER_SOCKETS],
    ),
    Sign(
        shows="Hosts are connected by GPUDirect RDMA",
        when=lambda clues: len(clues.run.hosts) > 1 and _goes_by("GDRDMA", clues),
        phase="starting",
        why="The hosts were connected by GPUDirect RDMA, and no data has crossed that way",
        fix=learn(
            "Run it once without GPUDirect RDMA. If it then trains, check ACS and the peer-memory module; "
            "if not, test the fabric itself with nccl-tests.",
            "export NCCL_NET_GDR_LEVEL=LOC",
        ),
        then=[_OVER_SOCKETS],
    ),
    Sign(
        shows="The GPUs of one host are connected peer-to-peer",
        when=lambda clues: len(clues.run.hosts) <= 1 and _goes_by("P2P", clues),
        phase="starting",
        why="NCCL connected the GPUs peer-to-peer, and no data has crossed that way",
        fix=WITHOUT_P2P,
        then=[_THE_CURE, kernel_log([], "io_page_fault|dmar")],
    ),
    Sign(
        shows="The GPUs of one host are connected through shared memory",
        when=lambda clues: len(clues.run.hosts) <= 1 and _goes_by("SHM", clues),
        phase="starting",
        why="NCCL connected the GPUs through shared memory, and no data has crossed that way",
        fix=workaround(
            "Run it once without shared memory. If it then trains, `/dev/shm` or the IOMMU is at fault; "
            "if not, the ranks probably differ in something that the log does not show.",
            "export NCCL_SHM_DISABLE=1",
        ),
        then=[SHARED_MEMORY],
    ),
]


def things_to_rule_out(run: Run) -> list[Advice]:
    on_one_host = [WITHOUT_P2P, SHARED_MEMORY]
    advice = [*on_one_host, _THE_CURE] if len(run.hosts) <= 1 else [_OVER_SOCKETS, *on_one_host]
    return advice if run.facts.tagged("init") else [*advice, nccl_debug()]


@entry("first-collective-stall", "The first collective never ended", "start-up", "fix-config", signs=SIGNS)
def first_collective_stall(cause: Cause, analysis: Analysis) -> Wording:
    """Every rank has set up, and the first collective never ends. There is often no error, and the GPUs sit at 100%.

    The transport has never worked, so no rank is to blame. A log that was merely cut short looks the same, so without
    a stack or a long silence the confidence is low. Where every rank times out in it, it is a `transport-stall`.
    """
    facts = cause.node.facts
    stack = next((fact for fact in facts if isinstance(fact, Stack)), None)
    return Wording(
        summary="The ranks set up, and their first collective never ended",
        detail=how_sure(cause, analysis),
        phase="starting",
        evidence=[cite(stack_line(stack), "Where it stood") if stack else cite(facts, "No step followed this")],
        advice=things_to_rule_out(analysis.run),
    )
