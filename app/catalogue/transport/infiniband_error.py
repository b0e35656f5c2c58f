from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.silence import common_host
from app.catalogue.advice import exclude, fix, kernel_log, workaround
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of
from app.catalogue.phrases import who


@entry("infiniband-error", "An InfiniBand operation failed", "transport", "retry")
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
        summary = "An InfiniBand operation failed"
    set_up = [
        fix(
            "If it never worked on these nodes, check that they share one fabric, "
            "and on RoCE that `NCCL_IB_GID_INDEX` and `NCCL_IB_HCA` are right.",
            "ibstat; show_gids",
        ),
        workaround("To confirm it, run over sockets, which is much slower.", "export NCCL_IB_DISABLE=1"),
    ]
    return Wording(
        summary=summary,
        detail=detail,
        evidence=[cite(local or errors)],
        advice=[exclude(analysis, hosts), kernel_log(hosts, "mlx5|infiniband|xid")]
        if hosts
        else [*set_up, kernel_log([common], "mlx5|infiniband")],
        action="replace-node" if hosts else None if run.work.rounds else "fix-config",
        why_not_cause="Transfers to a process that has ended fail in just this way.",
    )
