from app.analysis import Analysis
from app.analysis.model import Cause, Proof
from app.catalogue.advice import exclude, fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import errors_of, own_failure
from app.catalogue.phrases import ranks_of, who
from app.wording import code, listed

_REASONS = {
    "finish": "The job finished.",
    "out of time": "It is from before the job's failure, or after it.",
    "elsewhere": "It is about another host, GPU or program.",
    "unrelated": "The job ended with an exception that a faulty GPU does not cause.",
}


@entry("gpu-hardware-fault", "A GPU failed", "hardware", "replace-node", words_notes=True)
def gpu_hardware_fault(cause: Cause, analysis: Analysis) -> Wording:
    """A GPU failed: an uncorrectable ECC error, an NVLink error, or a fall off the bus.

    An Xid in a kernel log is tied to a rank by host and bus id. It counts only if it falls within the job, and the job
    did not die of an exception that no GPU could cause. Xids that applications cause (13, 31, 43) are not hardware
    faults, and after a contained memory error (94) the job only needs a restart.
    """
    first, hosts = cause.node.facts[0], list(cause.node.hosts)
    xid = first.details.get("xid")
    if cause.role == "note":
        summary = f"The kernel's log has an Xid {xid}" if xid else f"A GPU reported {code(first.quote)}"
        return Wording(summary, [cite(cause.node.facts)], why_not_cause=_REASONS.get(cause.reason, "The job went on."))
    advice = [
        exclude(analysis, hosts),
        learn(
            "Have the GPU reset and then tested: a fault like this often comes back.",
            "nvidia-smi -q -d ECC,ROW_REMAPPER; dcgmi diag -r 3",
        ),
    ]
    undated = (
        "The kernel's log gives no date, so check that the Xid is not an old one."
        if xid and cause.node.proof != Proof.SHOWN
        else ""
    )
    wording = own_failure(cause, analysis, "", advice, undated)
    what = f"{first.details['meaning']} (Xid {xid})" if xid else first.quote
    gpu = f"The GPU of {who(cause.node.processes)}" if ranks_of(cause.node.processes) else "A GPU"
    wording.summary = f"{gpu}{f' on {listed(hosts)}' if hosts else ''} failed: {what}"
    seen = [fact for fact in cause.node.facts if fact.by == "worker"]
    wording.evidence += [cite(seen)] if xid and seen else []
    wording.action = None if cause.node.kind == "outside" else "collect-evidence"
    if xid and all(error.scope == "process" for error in errors_of(cause) if error.by == "system"):
        wording.summary, wording.action = f"{gpu} had {what}", "retry"
        wording.why = "The error was contained in that process, and the driver asks for no reset"
        wording.advice = [fix("Run the job again. Have the GPU tested only if this keeps happening on it.")]
    return wording
