"""The halt, each state and each edge, with their lines, for `ranklane analyze --explain`."""

from collections.abc import Iterator, Sequence

from app.analysis import Analysis
from app.analysis.model import Node, Proof
from app.job.index import group_by
from app.job.process import Process
from app.wording import counted, duration, rank_ranges
from parsers.lines import Line


def explanation(analysis: Analysis) -> Iterator[str]:
    run, states = analysis.run, analysis.states
    work, ending = run.work, run.ending
    yield f"run {run.number + 1}: world size {run.world.size or 'unknown'}"
    pace = f", a round every {duration(work.pace)}" if work.pace else ""
    yield f"halt: {_at(work.halt)}, step {work.step}{pace}" if work.halt else "halt: no training loop was found"
    for phase in sorted(work.phases, key=lambda phase: phase.last.position)[-8:]:
        yield f"  {'training' if phase is work.training else 'phase'}: {_at(phase.rounds[0])} to {_at(phase.last)}"
    yield f"finish: {_at(ending.finish) or 'not shown'}"
    if ending.quiet:
        yield f"quiet: {duration(ending.quiet)} after {_at(ending.last_activity)}"
    yield "states:"
    for alike in group_by(states.all, lambda state: (state.state, state.is_shown, state.fact and state.fact.tag)):
        first = alike[0]
        shown = f"{'' if first.is_shown else ' (inferred)'}{f' at {_at(first.fact.line)}' if first.fact else ''}"
        yield f"  {_who([state.process for state in alike])}: {first.state}{shown}"
    yield "edges:"
    for edge in analysis.graph.edges:
        inferred = "" if edge.cause.proof == Proof.SHOWN else ", inferred"
        yield f"  {_node(edge.cause)} {edge.relation} {_node(edge.effect)}{inferred}"
    yield "roots and the rest:"
    for cause in analysis.causes:
        remark = cause.reason or f"{cause.confidence} confidence" * (cause.role == "cause")
        yield f"  {cause.role}: {_node(cause.node)}{f', {remark}' * bool(remark)}"


def _at(line: Line | None) -> str:
    return "" if line is None else f"{line.file}:{line.number}" if line.number else line.file


def _who(processes: Sequence[Process]) -> str:
    ranks = [process.rank for process in processes if process.rank is not None]
    return (
        f"rank{'s' * (len(set(ranks)) > 1)} {rank_ranges(ranks)}"
        if ranks
        else f"{counted(len(processes), 'report')} of no rank"
    )


def _node(node: Node) -> str:
    parts = [node.tag, _who(node.processes) if node.processes else "", _at(node.line)]
    return f"[{', '.join([node.kind, *filter(None, parts)])}]"
