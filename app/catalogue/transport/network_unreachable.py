from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.silence import is_loopback
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of
from app.catalogue.phrases import Who, sentences
from app.wording import shortened
from parsers.facts import Setting


@entry("network-unreachable", "Ranks could not connect", "transport", "fix-config")
def network_unreachable(cause: Cause, analysis: Analysis) -> Wording:
    """NCCL's or Gloo's sockets could not connect: a wrong interface, a firewall, or a name that maps to loopback.

    The rank that reports it is not at fault. A refusal in mid-training is a peer that has gone, not this.
    """
    run = analysis.run
    failures = [error for error in errors_of(cause) if error.scope == "link"]
    private = [setting for setting in run.facts(Setting) if setting.tag == "private-interface" and len(run.hosts) > 1]
    peer = next((error.address for error in failures if error.address), None)
    reason = shortened(next((error.message for error in failures if error.message), ""), 60)
    target = f"{f' to {run.host_at(peer)}' if peer else ''}{f': {reason}' if reason else ''}"
    if failures:
        summary = f"{Who(cause.node.processes)} could not connect{target}"
    elif private:
        summary = f"NCCL chose {private[0].value}, which other hosts cannot reach"
    else:
        summary = "NCCL chose addresses on different networks for the hosts"
    return Wording(
        summary=summary,
        phase="" if run.work.rounds else "starting",
        detail=sentences(
            f"NCCL chose the interface {private[0].value}, which does not leave its host."
            if private and failures
            else None,
            "That is a loopback address, so across nodes the host's name resolves wrongly."
            if is_loopback(peer)
            else None,
            "A refusal can also mean that the peer had already died." if "refused" in reason else None,
        ),
        evidence=[cite(found) for found in (failures, private) if found] or list(map(cite, cause.node.facts[:2])),
        advice=[
            fix(
                "On every node, name the interface that reaches the other nodes.",
                "export NCCL_SOCKET_IFNAME=eth0 GLOO_SOCKET_IFNAME=eth0",
            ),
            fix("Open all TCP ports between the nodes: NCCL and Gloo choose theirs at random."),
            learn("See each node's interfaces.", "ip -brief address"),
        ],
        why_not_cause="A process that has failed accepts no connections.",
    )
