from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.silence import common_host
from app.catalogue.advice import adapter, exclude, fix, kernel_log, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of
from app.catalogue.frameworks import uses
from app.catalogue.phrases import who
from app.catalogue.signs import Sign
from app.catalogue.versions import Versions
from app.job.run import Run
from app.report import Advice

_OVER_SOCKETS = learn(
    "Run it once over plain sockets, which is much slower. If it then trains, the fabric or its set-up is at fault.",
    "export NCCL_NET=Socket",
)
SIGNS = [
    Sign(
        shows="EFA never gets an answer from a peer",
        line=r"(?:err|RC): 113\b|Unreachable remote",
        when=lambda clues: clues.uses("EFA") and not clues.run.work.rounds,
        phase="starting",
        why="No EFA packet has ever reached the other node, as when its security group drops them",
        fix=fix("Give the nodes' security group inbound and outbound rules that allow all traffic to and from itself."),
        action="fix-config",
    ),
    Sign(
        shows="InfiniBand and RoCE adapters are mixed",
        line=r"is incompatible with the local|incompatible devices",
        phase="starting",
        why="NCCL paired an InfiniBand adapter with a RoCE one",
        fix=fix(
            "List only adapters of one link type in `NCCL_IB_HCA`. This shows each one's type.",
            "ibstat | grep -E '^CA|Link layer'",
        ),
        action="fix-config",
    ),
    Sign(
        shows="`NCCL_IB_GID_INDEX` is set, on an NCCL that chooses it itself",
        anywhere=r"NCCL_IB_GID_INDEX set by environment to \d+",
        when=lambda clues: not clues.run.work.rounds and Versions(clues.run).nccl_since((2, 21)),
        phase="starting",
        why="The GID index is forced by the environment, and no transfer has worked with it",
        fix=fix("Unset `NCCL_IB_GID_INDEX`: from 2.21 on, NCCL finds the right one itself.", "unset NCCL_IB_GID_INDEX"),
        then=[_OVER_SOCKETS],
    ),
]


def _check_the_fabric(run: Run) -> list[Advice]:
    if run.work.rounds:
        again = "Run it again. If a transfer with the same host fails once more, leave that host out."
        return [learn(again)]
    if uses(run, "EFA"):
        group = "Check that the nodes share a subnet, and a security group that allows all traffic to and from itself."
        return [fix(group, "fi_info -p efa"), _OVER_SOCKETS]
    gid = "" if Versions(run).nccl_since((2, 21)) else ", and on RoCE that `NCCL_IB_GID_INDEX` is right"
    return [
        fix(f"Check that `NCCL_IB_HCA` names adapters that are up and on one fabric{gid}.", "ibstat"),
        _OVER_SOCKETS,
    ]


@entry("infiniband-error", "An InfiniBand or EFA operation failed", "transport", "retry", signs=SIGNS)
def infiniband_error(cause: Cause, analysis: Analysis) -> Wording:
    """An InfiniBand, RoCE or EFA operation failed.

    A port error is about the reporter's own host. Status 12 means that the other end stopped answering, which a dead
    link and a dead peer both cause, so the host common to all the reports is the one to check.
    """
    run, errors, hosts = analysis.run, errors_of(cause), list(cause.node.hosts)
    common = common_host(run, [(run.process_of(error), error) for error in errors])
    local = [error for error in errors if error.scope == "port"]
    statuses = {error.details.get("status") for error in errors}
    detail = "No acknowledgement came: the link or its routing is bad, or the peer had died." * ("12" in statuses)
    if cause.culprits and not local:
        summary = f"{common} stopped answering over InfiniBand"
        detail = (
            "Its own log shows no error and no timeout, so the logs cannot tell a dead node from a dead link. "
            f"It ran {who(cause.culprits)}."
        )
    elif any("status" not in error.details for error in local):
        summary, detail = f"An InfiniBand port went down{f' on {hosts[0]}' if hosts else ''}", ""
    elif "status" in errors[0].details:
        summary = f"An InfiniBand transfer {f'with {common} ' if common else ''}failed"
    else:
        summary = f"An {'EFA' if uses(run, 'EFA') else 'InfiniBand'} operation failed"
    return Wording(
        summary=summary,
        detail=detail,
        evidence=[cite(local or errors)],
        advice=[exclude(analysis, hosts), kernel_log(hosts, f"{adapter(run)}|infiniband|xid")]
        if hosts
        else [*_check_the_fabric(run), kernel_log([common], f"{adapter(run)}|infiniband")],
        action="replace-node" if hosts else None if run.work.rounds else "fix-config",
        why_not_cause="Transfers to a process that has ended fail in just this way.",
    )
