"""When a rank that said nothing is to blame for that: only if its own report would have been in the upload."""

from collections.abc import Sequence

from app.analysis.model import Operation, ProcessState
from app.job.process import Process
from app.job.run import Run
from parsers.facts import Identity, Trouble

_TIME_TO_REPORT = 20
_TIMERS_TOGETHER = 2
_LOOPBACK = ("127.", "::1", "localhost")


def silent_among(run: Run, operations: Sequence[Operation], unseen: Sequence[Process]) -> list[Process]:
    waiters = [w for operation in operations for w in operation.waiters if w.process.kind == "worker"]
    # A roll call says who is missing, although tracebacks that precede the group have no prefix.
    joiners = waiters or [w for operation in operations for w in operation.waiters if w.wait.ended == "timeout"]
    if not (unseen and joiners and run.coverage.is_whole):
        return []
    endings = {waiter.wait.ended for waiter in joiners}
    if all(waiter.wait.threatens == "joining" for waiter in joiners):
        unclaimed = set(run.world.never_claimed)
        gaps = [
            process for process in unseen if process.rank in unclaimed and (process.is_guessed or not process.lines)
        ]
        is_first_log_missing = any(process.rank == 0 for process in gaps) and "timeout" not in endings
        is_the_one_left = len(waiters) + 1 == run.world.size and bool(unseen[0].lines)
        return [] if is_first_log_missing else gaps or list(unseen) * is_the_one_left
    if not waiters:
        return []
    if all(waiter.wait.is_announced for waiter in waiters):
        # A rank from which the upload has nothing may have printed its line elsewhere.
        is_heard = all(p.was_heard_of for p in unseen) or len({w.wait.line.file for w in waiters}) == len(unseen) == 1
        return list(unseen) if is_heard and len(unseen) <= len(waiters) else []
    if "timeout" not in endings:
        gone = [process for process in unseen if not process.signalled]
        return gone if "lost-peer" in endings and len(gone) == 1 and run.coverage.knows_its_ranks else []
    is_sized = run.coverage.knows_its_ranks or all(p.signalled or (p.exit and p.exit.is_stop) for p in unseen)
    is_heard = all(any(line.number for line in p.lines) or p.signalled or p.exit or p.pid for p in unseen)
    if len(unseen) > len(waiters) or not is_sized or not (is_heard or _are_within_earshot(waiters)):
        return []
    if len(unseen) == 1:
        return list(unseen)
    if all(waiter.wait.sequence is None for waiter in waiters):
        return list(unseen) if len(waiters) > 1 else []  # Gloo's waiters all fail the moment that the first does.
    is_one_group = not run.groups.has_subgroups or len({waiter.wait.group for waiter in waiters}) == 1
    return list(unseen) if is_one_group and _had_time_to_report(run, waiters, unseen) else []


def _are_within_earshot(waiters: Sequence[ProcessState]) -> bool:
    # Where every rank announces itself, one that did not is in a log that was not sent.
    if all(any(identity.rank is not None for identity in waiter.process.all(Identity)) for waiter in waiters):
        return False
    # With a file or a stream for each rank, nothing from one of them means that its log was not sent.
    files = {waiter.wait.line.file for waiter in waiters}
    return (
        len(waiters) > 1
        and (len(files) == 1 or 2 * len(files) <= len(waiters))
        and waiters[0].wait.line.number is not None
    )


def _had_time_to_report(run: Run, waiters: Sequence[ProcessState], silent: Sequence[Process]) -> bool:
    """A waiting rank is silent too if it was killed before its own timer ran out."""
    timeouts = [time for w in waiters for line in (w.wait.line, *w.wait.chain) if w.wait.ended and (time := line.time)]
    if not timeouts or run.time_range is None or not all(process.was_heard_of for process in silent):
        return False
    ends = [(process.signalled.line.time if process.signalled else None) or run.time_range[1] for process in silent]
    hosts = {process.host for process in silent}
    whole_hosts = None not in hosts and sum(len(run.hosts[host or ""]) for host in hosts) == len(silent)
    together = max(timeouts) - min(timeouts) <= _TIMERS_TOGETHER and 4 * len(silent) <= len(waiters) + len(silent)
    return min(ends) > max(timeouts) + _TIME_TO_REPORT or together or (whole_hosts and all(p.lines for p in silent))


def is_loopback(address: str | None) -> bool:
    return bool(address and address.startswith(_LOOPBACK))


def common_host(run: Run, reports: Sequence[tuple[Process, Trouble]]) -> str | None:
    """The host at one end of every broken connection. Of the same two hosts, it is the one that reports nothing."""
    ends = ((process.host, report.address) for process, report in reports)
    links = {(host, run.host_at(peer)) for host, peer in ends if peer and not is_loopback(peer)}
    links = {link for link in links if link[0] != link[1]}
    common = set.intersection(*map(set, links)) - {None} if links else set()
    if len(common) > 1:
        common -= {reporter for reporter, _ in links}
    return common.pop() if len(common) == 1 else None


def fell_silent(run: Run, host: str | None, states: dict[Process, ProcessState]) -> list[Process]:
    """The host's ranks, if not one of them reports anything."""
    workers = run.hosts.get(host or "", [])
    is_quiet = all(states[worker].state == "unseen" and not worker.signalled for worker in workers)
    return workers if is_quiet and run.coverage.is_whole else []
