"""Whether an error from outside the job's code struck the job, and which of its processes."""

from collections.abc import Iterator, Sequence

from app.analysis.model import OWN_WEIGHT, Node, Proof
from app.job.clock import before
from app.job.index import group_by
from app.job.process import Process
from app.job.run import Run
from parsers.facts import Error


def outside_nodes(run: Run, errors: Sequence[Error], failures: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Each with the reason why it struck nothing, or with none."""
    reasons = {error: _why_not(run, error, failures) for error in errors}
    for alike in group_by(errors, lambda error: (error.tag, reasons[error])):
        precise = [
            error for error in alike if error.precision == max(other.precision for other in alike[:64] + alike[-64:])
        ]
        named = [process for error in precise for process in _named(run, error)]
        # The driver knows better than a process whether more than that process was hit.
        witnesses = [error for error in precise if error.by == "system"] or precise
        hosts = sorted({host for error in witnesses if error.scope in ("gpu", "host") and (host := run.host_of(error))})
        if alike[0].scope == "host":
            named = [worker for host in hosts for worker in run.hosts.get(host, [])]
        hit = [
            p
            for node in failures
            if node.tag in ("rank-killed", "dataloader-worker-died") and alike[0].tag == "host-oom"
            for p in node.processes
        ]
        is_dated = any(
            error.by != "system" or run.was_running_at(error.line) or _has_its_pid(run, error) for error in precise
        )
        only_kernel_logs = all(line.kind == "system" for line in run.lines)
        proof = Proof.SHOWN if (is_dated or only_kernel_logs) and precise[0].precision > 1 else Proof.INFERRED
        ordered = sorted(precise, key=lambda error: (error.by == "worker", not error.host))
        yield (
            Node("outside", alike[0].tag, ordered, list(dict.fromkeys(named or hit)), proof, hosts=hosts),
            reasons[alike[0]],
        )


def _neighbours(run: Run, error: Error) -> Sequence[Process]:
    host = run.host_of(error)
    return run.hosts.get(host or "") or [worker for worker in run.workers if host is None or worker.host is None]


def _has_its_pid(run: Run, error: Error) -> bool:
    pids = {worker.pid for worker in _neighbours(run, error)} | {mark.pid for mark in run.facts.marks("winding-up")}
    return error.pid is not None and error.pid in pids


def _named(run: Run, error: Error) -> list[Process]:
    if error.by == "worker":
        return [run.process_of(error)] if error.scope != "set-up" or error.gpu is not None else []
    if error.by == "scheduler":
        return [worker for worker in run.workers if worker.exit and worker.exit.line is error.line]
    neighbours = _neighbours(run, error)
    found = [w for w in neighbours if error.bus_id and w.bus_id == error.bus_id] or [
        w for w in neighbours if error.pid and w.pid == error.pid
    ]
    return found if len(found) == 1 else []


def _why_not(run: Run, error: Error, failures: Sequence[Node]) -> str:
    has_pid = error.by == "system" and _has_its_pid(run, error)
    if error.by == "system":
        during, neighbours = run.was_running_at(error.line), _neighbours(run, error)
        if during is False and not (has_pid and error.bus_id is None):
            return "out of time"
        # A shared node has other jobs' GPUs and processes too.
        is_other_gpu = error.bus_id and neighbours and all(w.bus_id not in (None, error.bus_id) for w in neighbours)
        is_other_process = (
            not during and error.pid and not has_pid and neighbours and all(worker.pid for worker in neighbours)
        )
        if (run.workers and not neighbours) or is_other_gpu or (is_other_process and error.bus_id):
            return "elsewhere"
        if error.bus_id is None and error.scope == "process" and not has_pid:
            fitting = [node for node in failures if node.tag in (error.effects or ())]
            may_be_ours = (
                not run.workers
                or (during and error.precision)
                or any(during or not node.processes[0].pid or node.kind == "failed" for node in fitting)
            )
            if not may_be_ours:
                return "elsewhere"
    if error.effects is None or (has_pid and error.bus_id is None):
        return ""
    unrelated = (
        fact
        for node in failures
        for fact in node.facts[:1]
        if node.tag not in error.effects
        and node.weight == OWN_WEIGHT
        and isinstance(fact, Error)
        and fact.precision > 1
        and fact.chain
    )
    return (
        "unrelated"
        if any(error.by == "system" or not before(error.line, fact.line) for fact in unrelated) and error.by != "worker"
        else ""
    )
