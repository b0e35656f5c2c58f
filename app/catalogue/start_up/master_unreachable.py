import shlex

from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.silence import is_loopback
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of


@entry("master-unreachable", "The store could not be reached", "start-up", "fix-config")
def master_unreachable(cause: Cause, analysis: Analysis) -> Wording:
    """The store or rendezvous endpoint could not be resolved or reached.

    Warnings about IPv6 or errno 97 are harmless when the connection is then made, and count only if the log ends there.
    """
    target = next((error for error in errors_of(cause) if error.address), None)
    host, port = (target.address, target.details.get("port")) if target else ("HOST", "PORT")
    local = " That address is the node's own loopback, which only the first node can use." * is_loopback(host)
    return Wording(
        summary=f"The store{f' at {host}:{port}' if target else ''} could not be reached",
        detail=f"The first node never started it, the address is wrong, or the port is blocked.{local}",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "Set `MASTER_ADDR` or `--rdzv-endpoint` to a name or address of the first node that every "
                "node can resolve, and that the first node knows as its own."
            ),
            learn(
                "While the first node waits, try the port from another. "
                "`NCCL_DEBUG` will not help: NCCL has not started yet.",
                f"nc -vz {shlex.quote(str(host))} {port}",
            ),
        ],
        why_not_cause="The store goes away with the process that hosts it.",
    )
