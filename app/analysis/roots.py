"""The nodes that nothing leads to are the causes. Here each gets its culprits, and the verdict its confidence."""

from collections.abc import Iterator, Sequence
from typing import Literal

from app.analysis.graph import Graph
from app.analysis.majority import minority
from app.analysis.model import OWN_WEIGHT, Cause, Node, Proof
from app.analysis.silence import common_host, fell_silent
from app.analysis.states import States
from app.job.clock import before
from app.job.index import group_by
from app.job.process import Process
from app.job.run import Run
from parsers.facts import SIGABRT, Error, Exit, Identity, Trouble

_CONFIDENCE: dict[Proof, Literal["high", "medium", "low"]] = {Proof.SHOWN: "high", Proof.INFERRED: "medium"}


def find_roots(run: Run, states: States, graph: Graph) -> list[Cause]:
    """The verdict first, then its rivals, what they reach, and what decided nothing."""
    effects = {edge.effect for edge in graph.edges}
    roots = [node for node in graph.nodes if node not in effects]
    verdict = _first([*roots, *_finish(run, roots)] or [Node("stall", "", proof=Proof.LEAD)])
    rivals = [
        node
        for node in roots
        if node is not verdict
        and node.kind in ("outside", "failed", "died")
        and node.proof <= Proof.INFERRED
        and node.weight == OWN_WEIGHT
    ]
    causes = [_blamed(run, states, graph, node) for node in (verdict, *rivals)]
    if rivals and causes[0].confidence == "high":
        causes[0].confidence = "medium"
    for node in (node for node in graph.nodes if node is not verdict and node not in rivals):
        causes.append(Cause(node, "note", reason="caught") if node.kind == "lead" else Cause(node, "consequence"))
    causes += (Cause(node, "note", reason=reason) for node, reason in graph.dismissed.items())
    errors = [trouble for trouble in states.outlived if isinstance(trouble, Error) or trouble.chain]
    for alike in group_by(errors, lambda t: (t.tag, isinstance(t, Error) and t.type, states.outlived[t])):
        node = Node("lead", alike[0].tag, alike, run.processes_of(alike), Proof.LEAD)
        causes.append(Cause(node, "note", reason=states.outlived[alike[0]]))
    return causes


def _finish(run: Run, roots: Sequence[Node]) -> Iterator[Node]:
    ending = run.ending
    has_exited = ending.clean_exit is not None or run.exit_code == 0
    spoiled = any(node.proof < Proof.LEAD or node.tag == "loss-nan" for node in roots)
    if not (spoiled or run.exit_code or ending.bad_exits) and (has_exited or (ending.finish and not run.is_partial)):
        everyone = sum(bool(worker.marks("finish")) for worker in run.workers) == run.world.size
        yield Node("finish", "healthy", proof=Proof.SHOWN if has_exited or everyone else Proof.INFERRED)


def _first(roots: Sequence[Node]) -> Node:
    """The best proven, then the earliest. A death is reported late, so it yields to an error's own words."""
    best = min(node.proof for node in roots)
    first, *equals = sorted(
        (node for node in roots if node.proof == best), key=lambda node: (not node.tag, node.kind == "died")
    )
    for other in equals:
        if other.kind == first.kind and other.line and first.line and before(other.line, first.line):
            first = other
    return first


def _blamed(run: Run, states: States, graph: Graph, node: Node) -> Cause:
    cause = Cause(node, "cause", _CONFIDENCE.get(node.proof, "low"))
    if node.kind in ("left", "behind", "silent") or (node.kind == "outside" and node.hosts):
        cause.culprits = node.workers
    elif node.kind == "cycle":
        _blame_the_odd(run, cause)
    elif node.kind in ("outside", "failed", "died", "lead"):
        _blame_the_failed(run, states, cause)
    if node.proof >= Proof.UNSEEN and not cause.culprits:
        cause.suspects = cause.suspects or graph.holders.suspects or list(run.coverage.strays)
    if node.kind == "lead" and any(
        isinstance(e, Error) and e.tag and (e.chain or e.threatens == "results") for e in node.facts
    ):
        cause.confidence = "medium"  # It says plainly what went wrong, if not what became of the job.
    if cause.confidence == "high" and not run.ending.quiet and any(fact.tag == "interrupt" for fact in node.facts):
        cause.confidence = "medium"  # Its owner may only have been impatient.
    if node.kind == "silent" and not run.coverage.has_start:
        cause.confidence = "low"
    return cause


def _blame_the_odd(run: Run, cause: Cause) -> None:
    divergence = cause.node.divergence
    if divergence is None:
        noticed = cause.node.processes if cause.node.proof == Proof.SHOWN and len(run.by_rank) > 2 else []
        cause.suspects, cause.confidence = list(run.coverage.strays) or (noticed if len(noticed) == 1 else []), "medium"
        return
    cause.culprits = divergence.odd
    if not divergence.odd and divergence.basis != "threads":
        cause.suspects = [waiter.process for waiter in minority(divergence.variants)]
    one_against_one = len(divergence.variants) > 1 and len(divergence.variants[0]) == 1 and not divergence.odd
    if divergence.basis in ("call-sites", "threads") or not (divergence.is_complete or one_against_one):
        cause.confidence = "medium"


def _blame_the_failed(run: Run, states: States, cause: Cause) -> None:
    node, workers = cause.node, cause.node.workers
    errors = [fact for fact in node.facts if isinstance(fact, Error)]
    scopes = {error.scope for error in errors} or {"process"}
    if scopes & {"link", "port"}:
        return _blame_the_link(run, states, cause, errors)
    if "set-up" in scopes or any(error.threatens for error in errors):
        return None
    # An abort or a bare exit is a victim's end too, whose words may have stood in a part that was cut off.
    is_wordless = node.weight == 0 and all(map(run.coverage.may_be_cut_from, node.processes))
    is_abort = any(isinstance(fact, Exit) and fact.signal == SIGABRT for fact in node.facts)
    is_vague = node.tag == "exited" or (node.proof == Proof.LEAD and not any(error.precision for error in errors))
    if is_vague or (is_wordless and (is_abort or len(workers) != 1)):
        cause.suspects, cause.confidence = workers, "low"
    elif not _is_everyone(run, states, workers):
        cause.culprits = workers
    elif node.tag == "exception" and (quiet := _fell_quiet(states)):
        # The others may have given up on it, in words of the script's own.
        cause.suspects, cause.confidence = quiet, "medium"
    if not workers:
        cause.suspects = [
            w for w in run.workers if w.exit and w.exit.tag == "first-failure" and states.of[w].state != "waiting"
        ]
    # Whether a few failed ranks are the whole job, and so blameless, takes the job's size to tell.
    is_sized = len(workers) < 2 or run.world.size is not None
    is_identified = is_sized and not cause.suspects and all(worker.rank is not None for worker in workers)
    if cause.confidence == "high" and (not is_identified or (node.kind == "died" and len(workers) != 1)):
        cause.confidence = "medium"
    return None


def _fell_quiet(states: States) -> list[Process]:
    """Ranks that had trained, and neither said more nor were stopped."""
    return [
        process for process in states.ranks_that("unseen") if process.rounds and not (process.signalled or process.exit)
    ]


def _is_everyone(run: Run, states: States, failed: Sequence[Process]) -> bool:
    """A fault on every rank blames none, and nor does one on most when the rest were stopped before they got there."""
    total = run.world.size or max(run.by_rank, default=0) + 1
    heard = [worker for worker in run.workers if worker.was_heard_of]
    # Where a launcher or a roll call accounts for every rank in the logs, the other nodes' logs are missing.
    whole_nodes = all(w.exit or w.signalled or any(i.rank is not None for i in w.all(Identity)) for w in heard)
    in_view = min(total, len(heard)) if whole_nodes else total
    got_further = bool(states.ranks_that("waiting"))
    return run.world.size == 1 or (len(failed) > 1 and 2 * len(failed) > in_view and not got_further)


def _blame_the_link(run: Run, states: States, cause: Cause, errors: Sequence[Trouble]) -> None:
    """A port's error is about its reporter's host. Otherwise the host to check is at one end of every report."""
    reports = [(run.process_of(error), error) for error in errors]
    local = {process.host for process, error in reports if isinstance(error, Error) and error.scope == "port"} - {None}
    common = common_host(run, reports) if cause.node.tag == "infiniband-error" else None
    hosts = [host for host in local or [common] if host in run.hosts]
    cause.node.hosts = hosts if len(hosts) == 1 and (run.work.rounds or len(run.hosts) > 2) else []
    on_the_host = [worker for host in cause.node.hosts for worker in run.hosts[host] if local and len(run.hosts) > 1]
    cause.culprits = fell_silent(run, common, states.of) or on_the_host
